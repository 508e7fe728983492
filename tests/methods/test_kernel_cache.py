import os
import subprocess
import sys
from pathlib import Path

import pytest

SOURCES = {
    "__init__": "",
    "constants": "STEP = 1",
    "inner": "from cytokit.methods.blocks.jit import inline\n@inline\ndef first():\n    return 10",
    "middle": "from cytokit.methods.blocks.jit import kernel\nfrom made.inner import first\n"
    "@kernel\ndef second():\n    return first() + 100",
    "outer": "from cytokit.methods.blocks.jit import kernel\nfrom made import middle\n"
    "from made.constants import STEP\n@kernel\ndef total():\n    return middle.second() + STEP",
}
#: Each round imports the package afresh, so that only the cache on disk is left of the round before.
ROUNDS = """
import sys
from pathlib import Path

for name, old, new in ("outer", "", ""), ("outer", "", ""), ("inner", "10", "20"), ("constants", "1", "2"):
    if old:
        path = Path(f"made/{name}.py")
        path.write_text(path.read_text().replace(old, new))
    for module in [module for module in sys.modules if module.startswith("made")]:
        del sys.modules[module]
    from made.outer import total
    print(total(), len(total.stats.cache_hits))
"""


@pytest.mark.slow
def test_a_kernel_is_cached_until_anything_in_it_changes(tmp_path):
    (tmp_path / "made").mkdir()
    for name, source in SOURCES.items():
        (tmp_path / f"made/{name}.py").write_text(source)
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    output = subprocess.check_output([sys.executable, "-B", "-c", ROUNDS], cwd=tmp_path, env=environment)
    assert output.decode().splitlines() == ["111 0", "111 1", "121 0", "122 0"]
