-- A connection that is the store's own has all but the last of these settings already.
    IF current_setting('idem.is_set_up', true) IS DISTINCT FROM 'on'
        OR current_setting('synchronous_commit') = 'off'
    THEN
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            COMMIT;
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        END IF;
        -- Plans are kept, so one that is made while a table is empty must use the index too.
        settings := set_config('enable_seqscan', 'off', true)
            || set_config('plan_cache_mode', 'force_generic_plan', true)
            || set_config('lock_timeout', '100ms', true)
            || {durable};
    END IF;
