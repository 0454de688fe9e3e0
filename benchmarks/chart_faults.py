"""What the first wrong option costs at each place in a Vega-Lite chart.

    pip install altair
    python benchmarks/chart_faults.py

Each fault gets a new process, which loads the type and passes one valid chart first. The model is
scripted and abstains, so the time is that of finding the fault and putting the question.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from micropatch import Gate, ScriptedModel
from micropatch.schemas.json.pointer import get, parent, split

UNIT = {
    "data": {"url": "sales.csv"},
    "mark": {"type": "line", "interpolate": "monotone"},
    "encoding": {
        "x": {"field": "day", "type": "temporal", "timeUnit": "month", "axis": {"orient": "top"}},
        "y": {"field": "eur", "type": "quantitative", "aggregate": "sum", "scale": {"type": "log"}},
        "color": {"field": "shop", "type": "nominal", "legend": {"orient": "left"}},
    },
}
CHARTS = {"": UNIT, "/layer/0/layer/0": {"layer": [{"layer": [UNIT]}]}}
FAULTS = {
    "/mark": "curve",
    "/mark/type": "curve",
    "/mark/interpolate": "smooth",
    "/encoding/x/type": "date",
    "/encoding/x/timeUnit": "monthly",
    "/encoding/x/axis/orient": "up",
    "/encoding/y/aggregate": "total",
    "/encoding/y/scale/type": "logarithmic",
    "/encoding/color/legend/orient": "west",
}
REPAIR = {"framing": True, "lossless": [""], "micro_patch": {"allow": [""]}}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # as Linux counts


def measure(base, place):
    (file,) = Path(find_spec("altair").origin).parent.glob(
        "vegalite/*/schema/vega-lite-schema.json"
    )
    model = ScriptedModel([json.dumps({split(place)[-1]: None})])
    gate = Gate.define(
        json.loads(file.read_bytes()), name="chart", repair=REPAIR, patch_model=model
    )
    chart, path = CHARTS[base], base + place
    if not gate.repair(json.dumps(chart)).accepted:
        sys.exit("the chart is not valid under this version of the schema")
    get(chart, parent(path))[split(path)[-1]] = FAULTS[place]
    loaded, start = peak_megabytes(), time.process_time()
    outcome = gate.repair(json.dumps(chart), context={"request": "Plot each shop's monthly sales."})
    seconds, peak = time.process_time() - start, peak_megabytes()
    asked = "asked" if outcome.usage.calls and outcome.issues[0].path == path else "NOT ASKED"
    print(f"{path:48} {seconds:5.2f} s  +{peak - loaded:3.0f} MB, to {peak:3.0f} MB  {asked}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--one", nargs=2, help=argparse.SUPPRESS)
    if one := parser.parse_args().one:
        return measure(*one)
    for base in CHARTS:
        for place in FAULTS:
            subprocess.run([sys.executable, __file__, "--one", base, place], check=True)
    return None


if __name__ == "__main__":
    main()
