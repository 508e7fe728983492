"""Which gates hold in each sample of a study."""

from cytokit._study.sample_gates import for_study, plan

__all__ = ["for_study", "plan"]
