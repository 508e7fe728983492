"""The isotope that a mass cytometer's channel counts, and the channels that it can spill into."""

import re
from functools import lru_cache
from typing import NamedTuple

#: The masses of the natural isotopes of the elements that a mass cytometer sees.
ISOTOPES = {
    "As": (75,), "Se": (76, 77, 78, 80, 82), "Br": (79, 81), "Kr": (78, 80, 82, 83, 84, 86), "Rb": (85, 87),
    "Sr": (84, 86, 87, 88), "Y": (89,), "Zr": (90, 91, 92, 94, 96), "Nb": (93,),
    "Mo": (92, 94, 95, 96, 97, 98, 100), "Ru": (96, 98, 99, 100, 101, 102, 104), "Rh": (103,),
    "Pd": (102, 104, 105, 106, 108, 110), "Ag": (107, 109), "Cd": (106, 108, 110, 111, 112, 113, 114, 116),
    "In": (113, 115), "Sn": (112, 114, 115, 116, 117, 118, 119, 120, 122, 124), "Sb": (121, 123),
    "Te": (120, 122, 123, 124, 125, 126, 128, 130), "I": (127,),
    "Xe": (124, 126, 128, 129, 130, 131, 132, 134, 136), "Cs": (133,),
    "Ba": (130, 132, 134, 135, 136, 137, 138), "La": (138, 139), "Ce": (136, 138, 140, 142), "Pr": (141,),
    "Nd": (142, 143, 144, 145, 146, 148, 150), "Pm": (145, 147), "Sm": (144, 147, 148, 149, 150, 152, 154),
    "Eu": (151, 153), "Gd": (152, 154, 155, 156, 157, 158, 160), "Tb": (159,),
    "Dy": (156, 158, 160, 161, 162, 163, 164), "Ho": (165,), "Er": (162, 164, 166, 167, 168, 170),
    "Tm": (169,), "Yb": (168, 170, 171, 172, 173, 174, 176), "Lu": (175, 176),
    "Hf": (174, 176, 177, 178, 179, 180), "Ta": (180, 181), "W": (180, 182, 183, 184, 186), "Re": (185, 187),
    "Os": (184, 186, 187, 188, 189, 190, 192), "Ir": (191, 193), "Pt": (190, 192, 194, 195, 196, 198),
    "Au": (197,), "Hg": (196, 198, 199, 200, 201, 202, 204), "Tl": (203, 205), "Pb": (204, 206, 207, 208),
    "Bi": (209,), "BCKG": (190,),
}  # fmt: skip

_ELEMENT = "|".join(sorted(ISOTOPES, key=len, reverse=True))
_ISOTOPE = re.compile(
    rf"(?<![A-Za-z])({_ELEMENT})[ (-]?(\d{{2,3}}(?:\.\d+)?)(?![\d,:])"
    rf"|(?<![A-Za-z\d])(\d{{2,3}})[ -]?({_ELEMENT})(?![a-z])"
)


class Isotope(NamedTuple):
    """What a channel counts."""

    element: str
    mass: int

    @property
    def reach(self) -> set[int]:
        """The masses that it can spill into: its neighbours, its oxide, and its element's other isotopes."""
        return {self.mass - 1, self.mass + 1, self.mass + 16, *ISOTOPES[self.element]} - {self.mass}


@lru_cache(maxsize=4096)
def isotope(name: str) -> Isotope | None:
    """Find the isotope in a name such as ``Nd142Di``, ``142Nd_CD19`` or ``CD123(Eu151)Dd``."""
    found = [
        Isotope(first or second, round(float(after or before)))
        for first, after, before, second in _ISOTOPE.findall(name)
    ]
    return next((one for one in reversed(found) if one.mass in ISOTOPES[one.element]), None)
