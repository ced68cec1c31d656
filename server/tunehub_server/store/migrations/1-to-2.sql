-- MetaSchedule's records for shapes had raced a baseline that was slower than untuned.
-- They stay, and the next job for one races it again.
UPDATE tasks SET confirmed_trial = NULL
WHERE engine = 'metaschedule' AND json_extract(operator, '$.op') != 'kernel';
