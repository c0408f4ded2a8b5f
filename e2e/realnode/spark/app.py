"""Sums squares on two executors at once, each time that the test asks. They talk through files in this directory."""

import json
import os
import time
from pathlib import Path

from pyspark import SparkConf, SparkContext


def sum_squares(numbers):
    yield os.environ["SPARK_EXECUTOR_ID"], sum(number**2 for number in numbers)


def report(name, value):
    Path("unfinished").write_text(json.dumps(value))
    Path("unfinished").rename(name)


slot_check = "spark.scheduler.barrier.maxConcurrentTasksCheck"
settings = SparkConf().set(f"{slot_check}.interval", "1s").set(f"{slot_check}.maxFailures", "900")
with SparkContext(appName=os.environ["APP_NAME"], conf=settings) as spark:
    report("started", {"id": spark.applicationId, "version": spark.version})
    while not Path("stop").exists():
        if Path("compute").exists():
            Path("compute").unlink()
            # A barrier stage starts only with both executors there.
            report("sums", dict(spark.parallelize(range(1000), 2).barrier().mapPartitions(sum_squares).collect()))
        time.sleep(0.2)
