-- Committing here frees the locks before the client has ended its request or read the reply. But a time
    -- limit would cut this commit's wait for a standby short, and the call would pass for a success.
    IF current_setting('statement_timeout') = '0' THEN
        COMMIT;
    END IF;
