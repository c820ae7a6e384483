-- The part of diagnose() that looks at rules.

CREATE FUNCTION semsg_internal.diagnose_rules() RETURNS SETOF semsg.problem
LANGUAGE sql BEGIN ATOMIC
    SELECT 'error', 'rule ' || name, 'its trigger is gone, so changes are not sent',
           'Call semsg.watch() again with replace => true.'
    FROM semsg_internal.rule
    WHERE NOT EXISTS (SELECT FROM pg_trigger
                      WHERE tgrelid = relation AND tgname = semsg_internal.rule_trigger_name(name))
    UNION ALL
    SELECT 'error', 'rule ' || rule,
           format('its %s is gone, or does not belong to the owner of %s', part, relation),
           'Call semsg.watch() again with replace => true.'
    FROM semsg_internal.rule_function WHERE is_owned IS NOT TRUE;
END;
