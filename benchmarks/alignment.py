"""The default batch correction beside cyCombine: python -m benchmarks.alignment"""

import cytokit as ck
from benchmarks._tools import show
from benchmarks.annotation import load
from benchmarks.defaults import cite_seq
from tests.batches import gap, medians, separation


def batched_sets():
    studies = cite_seq()
    studies.obs["batch"] = studies.obs["study"]
    yield "seven CITE-seq studies", False, studies[::2]
    for unseen, *pair in (
        (False, "hao_2020", "granja_2019_bmmc"),
        (False, "10X_malt_10k", "10X_pbmc_5k_v3"),
        (False, "buus_2021_T", "10X_pbmc_5k_v3"),
        (False, "buus_2021_T", "hao_2020", "10X_pbmc_10k"),
        (False, "10X_malt_10k", "10X_pbmc_10k", "granja_2019_bmmc"),
        (True, "buus_2021_T", "granja_2019_bmmc"),
        (True, "10X_pbmc_10k", "hao_2020"),
        (True, "10X_pbmc_5k_nextgem", "granja_2019_bmmc"),
    ):
        yield " and ".join(pair), unseen, studies[studies.obs["study"].isin(pair)][::2]
    yield "multicenter_pbmc", False, load("multicenter_pbmc")[::6]
    hipc = load("hipc_tcell")[::3].copy()
    hipc.obs["batch"] = hipc.obs["center"]
    yield "hipc_tcell", False, hipc
    marrow = load("levine32")[::3].copy()
    marrow.obs["batch"] = marrow.obs["sample"]
    yield "levine32 donors", True, marrow


def main():
    rows = []
    for name, unseen, cells in batched_sets():

        def measure(cells=cells, **options):
            after = medians(ck.pp.correct_batch(cells, "batch", copy=True, **options), "corrected")
            return gap(after), separation(after) / separation(medians(cells))

        gaps, kept = zip(*(measure(rng=seed) for seed in range(10)), strict=True)
        peer = measure(method="cycombine")
        row = {"data": name, "unseen": unseen, "uncorrected": gap(medians(cells)), "cycombine": peer[0]}
        rows.append(
            row
            | {"align": max(gaps), "ratio": max(gaps) / peer[0], "kept": min(kept), "by cycombine": peer[1]}
        )
    show("correct_batch: the gap between batches, and the separation kept, in the worst of ten seeds", rows)


if __name__ == "__main__":
    main()
