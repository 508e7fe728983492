"""Reading and writing gates."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, replacing

if TYPE_CHECKING:
    from cytokit.methods.gates import GateTree

MAX_BYTES = 500 * 2**20


def read_gates(path: PathLike, *, group: str | None = None, skip: str | Sequence[str] = ()) -> "GateTree":
    """Read gates from FlowJo, Cytobank, any Gating-ML 2.0 file or `write_gates`.

    A gate that cannot be represented is an error that names it. XML entities are refused, and nothing that
    the file points to is opened.

    Parameters
    ----------
    path
        A FlowJo 10 workspace, a Gating-ML 2.0 file or cytokit's JSON, of up to 500 MB.
    group
        Read only the samples of this FlowJo group.
    skip
        Populations to leave out, with all that depend on them.

    Returns
    -------
    The tree for ``ck.tl.gate``, with each sample's own gates, matrix and scales.
    """
    from cytokit.io._gates import cytobank, flowjo, gatingml
    from cytokit.io._gates.elements import Assembly, parse
    from cytokit.methods.gates import GateTree

    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB. Save a workspace with fewer samples.")
    content, assembly = path.read_bytes(), Assembly([skip] if isinstance(skip, str) else skip)
    try:
        root = None if path.suffix.lower() == ".json" else parse(content)
        if root is not None and root.tag == "Workspace":
            return flowjo.read(root, assembly, group)
        if group is not None:
            raise InputError("Only FlowJo workspaces have groups. Leave out group=.")
        if root is None:
            return assembly.without_skipped(GateTree.from_json(content))
        if root.tag != "Gating-ML":
            raise InputError(f"It holds <{root.tag}>, and is neither a FlowJo workspace nor Gating-ML 2.0.")
        is_cytobank = root.find("BooleanGate/custom_info/cytobank") is not None
        return (cytobank if is_cytobank else gatingml).read(root, assembly)
    except InputError as error:
        raise InputError(f"Cannot read the gates in {path}. {error}") from None


def write_gates(gates: "GateTree", path: PathLike) -> None:
    """Save gates as JSON, or export them as Gating-ML 2.0. `read_gates` reads either back equal.

    Gating-ML has no adjustments for single samples: other programs see the gates that hold for all, so give
    them ``gates.of_sample(name)``. They see a gate on FlowJo's biexponential as a polygon that traces it.

    Parameters
    ----------
    gates
        A tree. If it was written with plain marker names, export ``ck.get.gates(adata)``, which knows the
        compensation and scale of those.
    path
        A name that ends in ``.json``, or in ``.xml`` for Gating-ML.

    Returns
    -------
    Nothing. An existing file is replaced only once the new one is complete.
    """
    from cytokit.io._gates.export import to_gatingml
    from cytokit.methods.gates import GateTree

    if not isinstance(gates, GateTree) or not gates:
        raise InputError("There are no gates to write. Give a GateTree, such as ck.get.gates(adata).")
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix not in (".json", ".xml"):
        raise InputError(f"Cannot write gates to {path}. End the name in .json, or in .xml for Gating-ML.")
    with replacing(path) as temporary:
        temporary.write_text(gates.to_json() if suffix == ".json" else to_gatingml(gates), "utf-8")
