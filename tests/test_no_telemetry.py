import os
import subprocess
import sys
from importlib.util import find_spec

from tests.support.needs import need

# The first check keeps a library from loading, and so from reporting, if its switch is missing.
LOAD = """
import os, presetd
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
import presetd.search.embedding
from huggingface_hub import constants
assert constants.HF_HUB_DISABLE_TELEMETRY
"""


def test_the_libraries_load_with_their_telemetry_off_and_keep_no_device_id(tmp_path):
    need(find_spec("onnxruntime"), "Install the extra `search`.")

    subprocess.run(
        [sys.executable, "-c", LOAD], env={"HOME": tmp_path, "PATH": os.defpath}, check=True, timeout=60
    )

    assert not list(tmp_path.iterdir())
