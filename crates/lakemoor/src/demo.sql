-- Two Iceberg tables, in the built-in catalog. They are made only once.
CREATE SCHEMA IF NOT EXISTS home.demo;

CREATE TABLE IF NOT EXISTS home.demo.stations AS
SELECT * FROM (VALUES (0, 'Harbour', 3), (1, 'Old Town', 41), (2, 'University', 88), (3, 'Hilltop', 212))
  AS s (id, name, elevation);

CREATE TABLE IF NOT EXISTS home.demo.rides PARTITIONED BY (month(started_at)) AS
SELECT i AS id,
       CAST(to_timestamp_seconds(1767225600 + i * 150) AS TIMESTAMP) AS started_at,
       i * i % 11 % 4 AS station_id,
       CAST(1.50 + i * 37 % 900 * 0.01 AS DECIMAL(6, 2)) AS fare
FROM range(200000) AS r (i);

-- A join. The filter on started_at leaves one file of twelve to read.
SELECT s.name, count(*) AS rides, sum(r.fare) AS revenue
FROM home.demo.rides AS r JOIN home.demo.stations AS s ON r.station_id = s.id
WHERE r.started_at >= DATE '2026-03-01' AND r.started_at < DATE '2026-04-01'
GROUP BY s.name ORDER BY revenue DESC;

-- Each table's metadata can be queried too.
SELECT operation, summary['added-records'] AS rows, summary['added-data-files'] AS files
FROM home.demo."rides$snapshots";
