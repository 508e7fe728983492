"""The ``cytokit`` command."""

import argparse
import atexit
import errno
import gc
import glob
import io
import os
import re
import shlex
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import cytokit as ck

USERS_MISTAKE, SYSTEM_FAULT, INTERRUPTED = 2, 1, 130

_EXAMPLES = """examples:
  cytokit demo
  cytokit run fcs_folder --out results
  cytokit run samples.csv --panel panel.csv --out results \\
      --design "~ patient + condition" --contrast condition treated control
  cytokit qc fcs_folder --out cleaned
  cytokit preprocess pool1.fcs pool2.fcs --key key.csv --out samples
  cytokit info fcs_folder --write-panel panel.csv --plot channels.png
  cytokit info tube1.fcs --keywords

exit codes: 0 done, 2 a fault in the input, 1 a fault of the machine (such as a full disk), 130 interrupted
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit code."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # a Windows code page has no Greek
            stream.reconfigure(errors="backslashreplace")
    options = vars(_parser().parse_args(arguments))
    os.environ.setdefault("MPLBACKEND", "agg")
    gc.set_threshold(100_000)  # imports and figures make many objects and little garbage
    atexit.register(gc.freeze)  # collecting them at the end would take a second
    try:
        options.pop("command")(**options)
    except ck.InputError as error:
        print(f"cytokit: {_in_command_words(str(error))}", file=sys.stderr)
        return SYSTEM_FAULT if isinstance(error, OSError) else USERS_MISTAKE
    except BrokenPipeError:  # as in `cytokit info ... | head`
        sys.stdout = None
    except (OSError, MemoryError) as error:
        is_full = getattr(error, "errno", None) == errno.ENOSPC
        cause = "The disk is full" if is_full else str(error) or "Out of memory"
        print(f"cytokit: {cause}. Mend that, and run the command again.", file=sys.stderr)
        return SYSTEM_FAULT
    except KeyboardInterrupt:
        print("cytokit: Interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0


def _parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("cytokit", description=ck.__doc__, epilog=_EXAMPLES, formatter_class=raw)
    parser.add_argument("--version", action="version", version=f"cytokit {ck.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, function: Any) -> argparse.ArgumentParser:
        # An option that is not given keeps the default of the function that it goes to.
        about = {"help": function.__doc__, "description": function.__doc__, "epilog": _EXAMPLES}
        own = commands.add_parser(name, argument_default=argparse.SUPPRESS, formatter_class=raw, **about)
        own.set_defaults(command=function)
        return own

    run, qc, info = command("run", _run), command("qc", _qc), command("info", _info)
    for add in run.add_argument, qc.add_argument, info.add_argument:
        add(
            "sheet", nargs="+", help="a sample sheet (CSV, TSV or Excel), a folder of FCS files, or FCS files"
        )
        add("--panel", metavar="FILE", help="a table of channels, markers and roles")
        add("--exclude", nargs="+", action="extend", metavar="SAMPLE", help="samples to leave out")
        add("--match-by", choices=["both", "channel", "marker"], help="how to line up the files' channels")
        add("--join", choices=["exact", "inner"], help="inner keeps only the channels that all files have")
        add("--spillover", metavar="FILE", help="one matrix for all files (default: each file's own)")
        add("--no-compensation", dest="spillover", action="store_false", help="do not compensate")
        add("--cofactor", type=float, help="for arcsinh (default: one for each channel, from the study)")
        add("--overwrite", action="store_true", help="also replace files that are not as cytokit wrote them")
    run.add_argument(
        "--controls", metavar="PATH", help="single stains, to unmix or compensate by: a folder or sheet"
    )
    for add in run.add_argument, qc.add_argument:
        add("--out", required=True, metavar="DIR", help="the folder for the results")
        add("--viability", metavar="MARKER", help="the dye of dead cells, if its name does not show it")
        add(
            "--cuts",
            metavar="FILE",
            help="gates for cleaning, such as a run's cleaning_gates.json after editing",
        )
        add("--force", nargs="+", metavar="FILTER", help="apply filters that were held back, such as dead")
        add("--n-jobs", type=int, metavar="N", help="the cores to use (default: all)")

    add = run.add_argument_group("tests").add_argument
    add(
        "--design",
        metavar="TEXT",
        help='a formula over the sheet\'s columns, such as "~ patient + condition"; by default its groups',
    )
    add(
        "--contrast", nargs="+", metavar="WORD", help="a column and two of its levels; or pairs, any or slope"
    )
    add("--total", dest="total_key", metavar="COLUMN", help="each sample's cells, to test absolute numbers")
    add = run.add_argument_group("each file").add_argument
    add("--no-qc", dest="quality_control", action="store_false", help="keep the events that QC would remove")
    add("--gates", metavar="FILE", help="a FlowJo workspace, Gating-ML file or saved gate tree")
    add("--gamma", type=float, help="the cells in a supercell (default: 20)")
    add = run.add_argument_group("populations").add_argument
    add("--batch", metavar="COLUMN", help="the sheet's column of batches (default: batch, if there is one)")
    add("--no-batch", dest="batch", action="store_false", help="do not correct")
    add("--batch-method", metavar="NAME", help="such as cycombine or harmony")
    add("--cluster-method", metavar="NAME", help="such as flowsom or leiden")
    add("--n-clusters", type=int, metavar="K", help="(default: chosen from the data)")
    add("--reference", metavar="H5AD", help="CITE-seq antibody counts, whose labels are transferred")
    add("--reference-key", metavar="COLUMN", help="the reference's labels (default: cell_type)")
    add("--marker-map", nargs=2, action="append", metavar=("OURS", "THEIRS"), help="pair two markers' names")
    add("--atlas", metavar="FILE", help="cell types of your own, to add to the built-in atlas")
    add("--names", metavar="FILE", help="rename, merge or drop populations; start from a run's names.csv")
    add("--parent", nargs="+", action="extend", metavar="NAME", help="analyse only this gate or cell type")
    add("--seed", dest="rng", type=int, metavar="N", help="(default: 0)")
    run.add_argument("--scheduler", metavar="ADDRESS", help="a Dask scheduler, whose workers do the files")

    preprocess = command("preprocess", _preprocess)
    add = preprocess.add_argument
    add("sheet", nargs="+", help="a sheet of files and their keys, a folder of FCS files, or FCS files")
    add("--out", required=True, metavar="DIR", help="the folder for the samples' files")
    add("--key", metavar="FILE", help="the barcode key of files for which the sheet names none")
    add("--exclude", nargs="+", action="extend", metavar="NAME", help="samples or pools to leave out")
    add("--beads", choices=["eq4", "eq6", "beta"], help="(default: the kind that the events show)")
    add("--method", choices=["mixture", "catalyst"], help="of debarcoding (default: mixture)")
    add("--overwrite", action="store_true", help="also replace files that are not as cytokit wrote them")
    add("--n-jobs", type=int, metavar="N", help="the cores to use (default: all)")
    for add in run.add_argument_group("mass cytometry").add_argument, preprocess.add_argument:
        add("--normalize", action=argparse.BooleanOptionalAction, help="by beads (default: raw files are)")
        add("--baseline", metavar="FILE", help="an earlier batch's bead_baseline.csv, to share its scale")

    command("demo", _demo).add_argument("--out", metavar="DIR", help="(default: cytokit-demo)")
    add = info.add_argument
    add("--write-panel", metavar="CSV", help="also write the table as a panel, to edit and give to --panel")
    add("--plot", metavar="FILE", help="also draw each channel on its scale, as a PNG, PDF or SVG file")
    add("--keywords", action="store_true", help="also list every keyword of the first file")
    add("--dataset", type=int, metavar="N", help="which of the file's data sets, counted from 0")
    return parser


def _run(sheet: list[str], scheduler: str | None = None, **options: Any) -> None:
    """Take a study from FCS files to a report. Run it again to resume, or after a change."""
    with _connect(scheduler) if scheduler else nullcontext() as client:
        run = ck.workflow.run(_study(sheet), client=client, **_nested(options))
    print(run.report)


def _qc(sheet: list[str], **options: Any) -> None:
    """Write cleaned FCS files, and say which samples are bad and why."""
    table = ck.workflow.clean_files(_study(sheet), **_nested(options))
    print(table.to_string(float_format="{:.1f}".format))


def _preprocess(sheet: list[str], **options: Any) -> None:
    """Write normalised, debarcoded FCS files from raw mass cytometry files."""
    table = ck.workflow.preprocess_files(_study(sheet), **options)
    print(table[["n_cells", "reason"]].to_string())


def _demo(out: str = "cytokit-demo") -> None:
    """Simulate a cohort as FCS files, and run it. Nothing is downloaded."""
    from cytokit.datasets._simulate import EFFECTS

    study, results = Path(out, "study"), Path(out, "results")
    ck.datasets.simulate(study)
    print(f"Simulated: {EFFECTS}")
    arguments = ["run", str(study / "samples.csv"), "--panel", str(study / "panel.csv")]
    arguments += ["--out", str(results)]
    arguments += ["--design", "~ condition", "--contrast", "condition", "disease", "healthy"]
    print("$ cytokit", shlex.join(arguments), flush=True)
    options = vars(_parser().parse_args(arguments))
    options.pop("command")(**options)


def _info(
    sheet: list[str],
    keywords: bool = False,
    dataset: int | None = None,
    write_panel: str | None = None,
    plot: str | None = None,
    **options: Any,
) -> None:
    """Show what each channel of a file or study is taken for, its cofactor, and why."""
    from cytokit.workflow._info import describe_study

    probe, lines = describe_study(_study(sheet), dataset, write_panel, plot, **options)
    if keywords:
        words = ck.get.keywords(probe, ck.get.files(probe)["sample"][0])
        lines += ["", *(f"{key} = {value}" for key, value in words.items())]
    # A file's text must not steer the terminal.
    print("\n".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", line) for line in lines))


def _study(names: list[str]) -> str | list[str]:
    """Expand wildcards, which Windows leaves to the program."""
    paths = [path for name in names for path in ([name] if Path(name).exists() else _matches(name))]
    return paths[0] if len(paths) == 1 else paths


def _matches(pattern: str) -> list[str]:
    literal = pattern.replace("[", "[[]")  # brackets are common in file names, and no wildcard on Windows
    return sorted(glob.glob(os.path.expanduser(literal))) or [pattern]  # noqa: PTH111, PTH207


def _nested(options: dict[str, Any]) -> dict[str, Any]:
    """Gather the options of quality control into their one argument."""
    own = {name: options.pop(name) for name in ("viability", "force", "cuts") if name in options}
    return {"quality_control": own} | options


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ck.InputError('--scheduler needs Dask: pip install "dask[distributed]".') from None
    try:
        return Client(address)
    except (OSError, ValueError) as error:
        raise ck.InputError(f"There is no Dask scheduler at {address}: {error}") from error


def _in_command_words(message: str) -> str:
    """Turn the Python arguments that a message suggests, such as ``join='inner'``, into options."""
    names = "out|panel|exclude|match_by|join|controls|spillover|cofactor|viability|force|"
    names += "design|contrast|gamma|n_clusters|reference_key|marker_map|key|beads|baseline|names|parent"
    message = (
        message.replace("total_key=", "--total ")
        .replace("batch=False", "--no-batch")
        .replace("spillover=False", "--no-compensation")
    )
    return re.sub(
        rf"\b({names})=(?:'(\w+)')?",
        lambda found: f"--{found[1].replace('_', '-')} {found[2] or ''}".rstrip(),
        message,
    )
