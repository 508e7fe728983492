"""Reading and writing gates."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from anndata import AnnData

from cytokit._core.errors import InputError
from cytokit._core.files import PathLike, writing

if TYPE_CHECKING:
    from cytokit.methods.gates import GateTree

MAX_BYTES = 500 * 2**20


def read_gates(path: PathLike, *, group: str | None = None, skip: str | Sequence[str] = ()) -> "GateTree":
    """Read gates from FlowJo, FACSDiva, Cytobank, any Gating-ML 2.0 file or `write_gates`.

    A gate that cannot be represented is an error that names it. XML entities are refused, and nothing that
    the file points to is opened.

    Parameters
    ----------
    path
        A FlowJo 10 workspace or template, a FlowJo 9 workspace saved as XML, a FACSDiva experiment's XML,
        a Gating-ML 2.0 file or cytokit's JSON, of up to 500 MB.
    group
        Read only the samples of this FlowJo group or FACSDiva specimen. The name of a global worksheet of
        FACSDiva gives that sheet's gates to every tube.
    skip
        Populations to leave out, with all that depend on them.

    Returns
    -------
    The tree for ``ck.tl.gate``, with each sample's own gates, matrix and scales.

    Examples
    --------
    Any of the formats is read alike. This example first writes a FlowJo workspace to read.

    >>> cells = ck.datasets.example()
    >>> tree = ck.methods.gates.GateTree()
    >>> _ = tree.add("T", ck.methods.gates.Rectangle({"CD3": (2, None)}))
    >>> ck.io.write_gates(tree, "study.wsp", cells)
    >>> ck.tl.gate(cells, ck.io.read_gates("study.wsp"))
    >>> counts = ck.get.gate_counts(cells)
    """
    from cytokit.io._gates import cytobank, diva, flowjo, flowjo9, gatingml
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
            version = root.get("version", "20")
            if version.startswith(("20", "1.8")):
                return flowjo.read(root, assembly, group)
            if version in ("2.0", "3.0"):
                return flowjo9.read(root, assembly, group)
            raise InputError(f"Its version, {version}, is unknown. Open it in FlowJo 10 and save it again.")
        if root is not None and root.tag == "bdfacs":
            return diva.read(root, assembly, group)
        if group is not None:
            raise InputError("Only FlowJo and FACSDiva files have groups. Leave out group=.")
        if root is None:
            return assembly.without_skipped(GateTree.from_json(content))
        if root.tag != "Gating-ML":
            raise InputError(f"It holds <{root.tag}>, and is neither a workspace nor Gating-ML 2.0.")
        is_cytobank = root.find("BooleanGate/custom_info/cytobank") is not None
        return (cytobank if is_cytobank else gatingml).read(root, assembly)
    except InputError as error:
        raise InputError(f"Cannot read the gates in {path}. {error}") from None


def write_gates(
    gates: "GateTree", path: PathLike, cells: AnnData | None = None, *, overwrite: bool = False
) -> None:
    """Save gates as JSON, or export them as a FlowJo 10 workspace or as Gating-ML 2.0.

    A workspace holds each sample's gates, matrix, scales and counts. It names the FCS files without their
    folder, so save it beside them. It has been tested with FlowKit, but not with FlowJo itself.

    JSON and Gating-ML read back equal. Gating-ML has no adjustments for single samples: other programs see
    the gates that hold for all, so give them ``gates.of_sample(name)``. They see a gate on FlowJo's
    biexponential as a polygon that traces it.

    Parameters
    ----------
    gates
        A tree.
    path
        A name that ends in ``.json``, in ``.wsp`` for FlowJo, or in ``.xml`` for Gating-ML.
    cells
        The cells whose files a workspace is for. They also tell the compensation and scale of gates that were
        written with plain marker names.
    overwrite
        Replace a file even if cytokit did not write it, or if it has changed since.

    Returns
    -------
    Nothing. An existing file is replaced only once the new one is complete.

    Examples
    --------
    >>> cells = ck.datasets.example()
    >>> tree = ck.methods.gates.GateTree()
    >>> _ = tree.add("T", ck.methods.gates.Rectangle({"CD3": (2, None)}))
    >>> ck.io.write_gates(tree, "gates.json")
    >>> ck.io.write_gates(tree, "study.wsp", cells)  # for FlowJo
    """
    from cytokit._study.axes import AxisReader
    from cytokit.io._gates.export import to_gatingml
    from cytokit.io._gates.workspace import to_workspace
    from cytokit.methods.gates import GateTree

    if not isinstance(gates, GateTree) or not gates:
        raise InputError("There are no gates to write. Give a GateTree, such as ck.get.gates(adata).")
    if not isinstance(cells, AnnData | None):
        raise InputError(f"cells= takes the AnnData of the cells, not a {type(cells).__name__}.")
    path = Path(path).expanduser()
    if cells is not None:
        gates = gates.with_axes(AxisReader(cells).pin)
    match path.suffix.lower(), cells:
        case ".json", _:
            content = gates.to_json()
        case ".xml", _:
            content = to_gatingml(gates)
        case ".wsp", AnnData():
            content = to_workspace(gates, cells)
        case ".wsp", None:
            raise InputError(
                "A workspace is for particular files. Give their cells: write_gates(gates, path, cells)."
            )
        case _:
            raise InputError(
                f"Cannot write gates to {path}. End the name in .json, in .wsp for FlowJo or in .xml for "
                "Gating-ML."
            )
    with writing(path, overwrite=overwrite) as temporary:
        temporary.write_text(content, "utf-8")
