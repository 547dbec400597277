"""Reads one remote scene again and again in several threads. A hang prints their stacks."""

import faulthandler
import sys
from concurrent.futures import ThreadPoolExecutor

from rsic_batch.scenes import gdal, read_unit
from rsic_batch.storage import with_retries
from tests.scenes.rasters import plan

if __name__ == "__main__":
    gdal._NETWORK_OPTIONS |= {"GDAL_HTTP_RETRY_DELAY": "0.001", "GDAL_HTTP_MAX_RETRY": "12"}
    scene = plan(sys.argv[1])

    def read(_):
        faulthandler.dump_traceback_later(30, exit=True)
        return len(with_retries(lambda: read_unit(scene, scene.unit(0))))

    with ThreadPoolExecutor(6) as pool:
        print(list(pool.map(read, range(60))).count(scene.planned), "reads")
