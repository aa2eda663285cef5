IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    -- Plans are kept, so one that is made while a table is empty must use the index too.
    settings := set_config('enable_seqscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('lock_timeout', '100ms', true)
        || {durable};
