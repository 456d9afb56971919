-- pick is uniform below n. favour gives small numbers far more often, as with visitors and pages.
CREATE OR REPLACE MACRO pick(i, salt, n) AS (hash(i * 64 + salt) % n::UBIGINT)::BIGINT;
CREATE OR REPLACE MACRO favour(i, salt, n) AS floor(n * pow(pick(i, salt, 1000000007) / 1000000007, 3))::BIGINT;
CREATE OR REPLACE MACRO one_of(i, salt, choices) AS choices[1 + favour(i, salt, len(choices))];
CREATE OR REPLACE MACRO word(i, salt) AS one_of(i, salt, [
    'news', 'shop', 'sport', 'travel', 'music', 'games', 'health', 'garden', 'finance', 'weather', 'recipes', 'jobs'
]);

WITH requests AS (
    SELECT i, favour(i, 0, {rows} // 4) AS visitor, favour(i, 1, {rows} // 5) AS page, favour(i, 2, {rows} // 10) AS phrase
    FROM range({start}, {end}) AS numbers(i)
)
SELECT
    i AS hit_id,
    TIMESTAMP '2025-03-01' + to_seconds(i * 30 * 86400 // {rows}) AS hit_time,
    hit_time::DATE AS hit_date,
    pick(visitor, 3, 1e18) AS user_id,
    pick(visitor * 100 + i * 90 // {rows}, 4, 1e18) AS session_id,
    concat_ws('.', pick(visitor, 5, 223), pick(visitor, 6, 256), pick(visitor, 7, 256), pick(visitor, 8, 256)) AS client_ip,
    word(page, 9) || favour(page, 10, 500) || '.example' AS host,
    'https://' || host || '/' || word(page, 11) || '/' || word(page, 12) || '/' || left(md5(page::VARCHAR), 16) AS url,
    concat_ws(' ', word(page, 11), word(page, 13), 'and', word(page, 14), '- page', page) AS title,
    if(pick(i, 15, 3) = 0, NULL, 'https://' || word(i, 16) || '.example/from/' || favour(i, 17, 200000)) AS referrer,
    if(pick(i, 18, 8) = 0, concat_ws(' ', word(phrase, 19), word(phrase, 20), phrase), '') AS search_phrase,
    one_of(visitor, 21, ['Chrome', 'Safari', 'Edge', 'Firefox', 'Opera']) AS browser,
    (90 + favour(visitor, 22, 40))::INTEGER AS browser_version,
    one_of(visitor, 23, ['Android', 'Windows', 'iOS', 'macOS', 'Linux']) AS os,
    'Mozilla/5.0 (' || os || '; build ' || favour(visitor, 24, 50) || ') ' || browser || '/' || browser_version AS user_agent,
    os IN ('Android', 'iOS') AS is_mobile,
    one_of(visitor, 25, ['US', 'IN', 'DE', 'BR', 'GB', 'JP', 'FR', 'MX', 'CA', 'ES', 'IT', 'KR']) AS country,
    favour(visitor, 26, 5000)::INTEGER AS region_id,
    one_of(visitor, 27, ['en', 'es', 'de', 'pt', 'ja', 'fr']) AS locale,
    (320 + 80 * pick(visitor, 28, 30))::INTEGER AS screen_width,
    (480 + 60 * pick(visitor, 29, 20))::INTEGER AS screen_height,
    one_of(i, 30, ['GET', 'GET', 'GET', 'POST', 'HEAD', 'PUT']) AS http_method,
    one_of(i, 31, ['HTTP/2', 'HTTP/1.1', 'HTTP/3']) AS protocol,
    one_of(i, 32, [200, 200, 200, 200, 304, 301, 404, 403, 500, 503]) AS status,
    favour(i, 33, 5000000) AS bytes_sent,
    favour(i, 34, 20000)::INTEGER AS bytes_received,
    favour(i, 35, 30000)::INTEGER AS response_ms,
    favour(i, 36, 500)::INTEGER AS connect_ms,
    one_of(i, 37, ['hit', 'miss', 'stale', 'bypass']) AS cache_result,
    'edge-' || pick(i, 38, 200) AS server,
    if(pick(i, 39, 10) = 0, word(i, 40) || '-' || favour(i, 41, 300), NULL) AS campaign,
    if(pick(i, 42, 50) = 0, favour(i, 43, 50000) * 0.01, NULL)::DECIMAL(10, 2) AS revenue,
    pick(i, 44, 1000) / 1000 AS scroll_depth,
    md5(i::VARCHAR) AS request_id
FROM requests
ORDER BY i
