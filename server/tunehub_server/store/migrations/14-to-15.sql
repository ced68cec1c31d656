ALTER TABLE jobs ADD COLUMN threads INTEGER;
ALTER TABLE models ADD COLUMN fallback_steps TEXT NOT NULL DEFAULT '{}';
ALTER TABLE tasks ADD COLUMN template_version INTEGER NOT NULL DEFAULT 1;

-- An imported record was served once a worker had failed to reach a verdict on it, and integers
-- were checked on seven bits. All of those wait for a worker again.
ALTER TABLE imported ADD COLUMN no_verdict TEXT;
ALTER TABLE imported ADD COLUMN misfit TEXT;  -- the server fills it in when it starts
CREATE INDEX imports_to_fit ON imported (device) WHERE misfit IS NULL;
UPDATE imported SET built = 0 WHERE key LIKE '%int8"%' OR key LIKE '%int16"%';
INSERT OR IGNORE INTO unbuilt
SELECT DISTINCT device, template, key, target, 1 FROM imported WHERE NOT built AND refused IS NULL;
CREATE INDEX unbuilt_by_target ON unbuilt (device, target, held);

-- Integers were verified on seven bits. On whole bytes winograd overflows, and x86's templates
-- saturate without VNNI. Other integer records are verified again by their next job.
CREATE TEMP TABLE unsound AS
WITH cpus AS (
    SELECT id, operator, target, substr(rest, 1, instr(rest, ' ') - 1) AS cpu
    FROM (SELECT *, substr(target, instr(target, '-mcpu=') + 6) || ' ' AS rest FROM tasks)
    WHERE engine = 'autotvm' AND (operator LIKE '%int8"%' OR operator LIKE '%int16"%')
), features AS (
    SELECT id,
        target LIKE '%+avx512bw%' OR target LIKE '%+avx512vbmi%' OR target LIKE '%-avx512vnni%'
            OR cpu IN ('skx', 'skylake-avx512', 'skylake_avx512', 'cannonlake', 'x86-64-v4')
        AS wide,
        target NOT LIKE '%-avx512vnni%' AND (
            target LIKE '%+avx512vnni%' OR cpu LIKE 'icelake%' OR cpu LIKE '%rapids%'
            OR cpu IN ('cascadelake', 'cooperlake', 'rocketlake', 'tigerlake', 'novalake')
            OR cpu IN ('znver4', 'znver5')
        ) AS vnni
    FROM cpus
)
SELECT task_id, name AS template FROM templates JOIN features ON id = task_id
WHERE name LIKE '%winograd%' OR NOT vnni AND (
    name IN ('conv2d_NCHWc_int8.x86', 'conv2d_nhwc_pack_int8.x86')
    OR wide AND name IN ('dense_int8.x86', 'batch_matmul_int8.x86')
);
UPDATE workload_records SET withdrawn = 'it gives wrong results on whole bytes'
WHERE withdrawn IS NULL AND (task_id, template) IN unsound;
UPDATE tasks SET planned = 0, fallback_record = NULL WHERE id IN (SELECT task_id FROM unsound);
DELETE FROM records
WHERE task_id IN (SELECT task_id FROM records WHERE (task_id, template) IN unsound);
UPDATE tasks SET confirmed_trial = NULL WHERE operator LIKE '%int8"%' OR operator LIKE '%int16"%';
DROP TABLE unsound;

-- Channel blocks now follow a rule. Each convolution's records stay, and its next job tries a few
-- configs within the rule. Jobs keep the records that their own search for blocks gave them.
UPDATE tasks SET confirmed_trial = NULL, gained_at = trials
WHERE id IN (SELECT task_id FROM templates WHERE position = 0 AND name LIKE '%NCHWc%.x86');
DELETE FROM rounds WHERE kind = 'layout';
DROP TABLE IF EXISTS layers;
DROP TABLE IF EXISTS layout_choices;
ALTER TABLE tasks DROP COLUMN conversions;
ALTER TABLE models DROP COLUMN retreats;
DROP INDEX IF EXISTS templates_by_name;
DROP INDEX IF EXISTS unbuilt_by_device;
