"""kcm on Spark. It adds scheduling only: every stage is the local one, over partitions."""

from kcm.errors import require

require("pyspark", "pyspark", "kcm.spark")
require("pyarrow", "pyarrow", "kcm.spark")
require("pandas", "pandas", "kcm.spark")

from kcm.spark.annotating import annotate  # noqa: E402
from kcm.spark.building import fit, update  # noqa: E402

__all__ = ["annotate", "fit", "update"]
