"""The names of the slots that cytokit reads and writes; see docs/data-model.md."""

UNS = "cytokit"
FORMAT_VERSION = 1

SAMPLE = "sample"
#: The column that a study gets if its files come from several instruments.
CYTOMETER = "cytometer"
SUPERCELL = "supercell"
SUPERCELL_SIZE = "supercell_size"
FLOWCUT_PASS = "flowcut_pass"
CLUSTER = "cluster"
GATE_LAYER = "gate_layer"
BEAD = "is_bead"
BEAD_FACTOR = "bead_factor"
BARCODE = "barcode"

#: The name of the one sample in an AnnData without ``obs["sample"]``.
ONLY_SAMPLE = "sample"

CHANNEL = "channel"
MARKER = "marker"
ROLE = "role"
#: What a channel measures, more finely than its role, and why it was taken for that.
KIND = "kind"
REASON = "reason"
#: The cofactors that a panel gives.
COFACTOR = "cofactor"

ROLES = ("type", "state", "marker", "scatter", "time", "other")
TYPE_ROLES = ("type", "marker")
STATE_ROLES = ("state", "marker")
MARKER_ROLES = ("type", "state", "marker")

RAW = "raw"
NORMALIZED = "normalized"
COMPENSATED = "compensated"
#: Layers that are on no scale yet.
LINEAR = (RAW, NORMALIZED, COMPENSATED)
SIZE_CORRECTED = "size_corrected"
CORRECTED = "corrected"
#: Values that were put on their scale outside cytokit.
TRANSFORMED = "transformed"
SCALES = ("arcsinh", "logicle", "biexponential", TRANSFORMED)
#: Layers that keep the scale of the layer they were made from.
CORRECTIONS = (SIZE_CORRECTED, CORRECTED)
#: Layers in the order of processing. A step reads a layer of an earlier stage.
STAGES = ((RAW,), (NORMALIZED,), (COMPENSATED,), SCALES, (SIZE_CORRECTED,), (CORRECTED,))


def is_reserved(column: str) -> bool:
    """Tell whether cytokit writes an ``obs`` column of this name, so that a sample sheet may not."""
    return column in (SUPERCELL, SUPERCELL_SIZE, CLUSTER, "cell_type") or column.startswith(
        (GATE_LAYER, "flowcut_", "qc_")
    )
