"""What every engine is given for the benchmark's S3, so that none looks for keys elsewhere. It checks no signature."""

KEY = "benchmark"
REGION = "us-east-1"
