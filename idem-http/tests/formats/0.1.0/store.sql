--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: idem_records_apply(bigint, bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], bigint[], bigint[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[]); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.idem_records_apply(INOUT now_at bigint, INOUT written bytea[], INOUT states bytea[], INOUT responses bytea[], IN claim_ids bytea[], IN claim_fingerprints bytea[], IN claim_owners bytea[], IN claim_leases bigint[], IN claim_retentions bigint[], IN complete_ids bytea[], IN complete_owners bytea[], IN complete_responses bytea[], IN release_ids bytea[], IN release_owners bytea[], IN read_ids bytea[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    settings text;
    ids bytea[];
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    -- Plans are kept, so one that is made while a table is empty must use the index too.
    settings := set_config('enable_seqscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('lock_timeout', '100ms', true)
        || CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END;
    now_at := coalesce(now_at, (date_part('epoch', clock_timestamp()) * 1000000)::bigint);

    IF claim_ids IS NOT NULL THEN
        WITH inserted AS (
            INSERT INTO "public"."idem_records" AS r (expires_at, lease_until, taken_over, id, fingerprint, owner)
            SELECT now_at + least(c.retention, 9223372036854775807 - now_at),
                   now_at + least(c.lease, 9223372036854775807 - now_at), false, c.id, c.fingerprint, c.owner
            FROM (SELECT unnest(claim_ids) AS id, unnest(claim_fingerprints) AS fingerprint,
                         unnest(claim_owners) AS owner, unnest(claim_leases) AS lease,
                         unnest(claim_retentions) AS retention) c
            -- ON CONFLICT alone would wait for any open transaction that has updated the row.
            WHERE NOT EXISTS (SELECT FROM "public"."idem_records" seen WHERE seen.id = c.id OFFSET 0)
            ON CONFLICT (id) DO NOTHING
            RETURNING r.id
        ) SELECT array_agg(id) INTO written FROM inserted;
    END IF;

    IF complete_ids IS NOT NULL THEN
        WITH completed AS (
            UPDATE "public"."idem_records" r SET response = c.response, lease_until = NULL, taken_over = false
            FROM (SELECT unnest(complete_ids) AS id, unnest(complete_owners) AS owner,
                         unnest(complete_responses) AS response) c,
                 LATERAL (SELECT o.ctid FROM "public"."idem_records" o
                          WHERE o.id = c.id AND o.owner = c.owner AND o.response IS NULL AND o.expires_at > now_at
                          FOR UPDATE SKIP LOCKED) owned
            WHERE r.ctid = owned.ctid
            RETURNING r.id
        ) SELECT written || array_agg(id) INTO written FROM completed;
    END IF;

    IF release_ids IS NOT NULL THEN
        WITH released AS (
            DELETE FROM "public"."idem_records" r
            USING (SELECT unnest(release_ids) AS id, unnest(release_owners) AS owner) c,
                  LATERAL (SELECT o.ctid FROM "public"."idem_records" o
                           WHERE o.id = c.id AND o.owner = c.owner AND o.response IS NULL AND o.expires_at > now_at AND NOT o.taken_over
                           FOR UPDATE SKIP LOCKED) owned
            WHERE r.ctid = owned.ctid
            RETURNING r.id
        ) SELECT array_agg(id) INTO ids FROM released;
        DELETE FROM "public"."idem_records_leases" l WHERE l.id = ANY (ids);
        written := written || ids;
    END IF;

    ids := claim_ids || complete_ids || release_ids || read_ids;
    IF cardinality(ids) > coalesce(cardinality(written), 0) THEN
        -- Responses that start beyond the first 32 MiB are left out.
        SELECT array_agg(f.state), array_agg(CASE WHEN f.start < 33554432 THEN f.response END)
        INTO states, responses
        FROM (SELECT r.state, r.response,
                     sum(length(r.response)) OVER (ROWS UNBOUNDED PRECEDING) - length(r.response) AS start
              FROM (SELECT unnest(ids) AS id) c,
                   LATERAL (SELECT r.id || r.fingerprint || r.owner || int8send(r.expires_at) || coalesce(int8send(CASE WHEN r.response IS NULL THEN coalesce((SELECT l.lease_until FROM "public"."idem_records_leases" l WHERE l.id = r.id AND l.owner = r.owner), r.lease_until) END) || boolsend(r.taken_over), '') AS state, r.response
                            FROM "public"."idem_records" r WHERE r.id = c.id OFFSET 0) r
              WHERE c.id NOT IN (SELECT unnest(written))) f;
    END IF;
END $$;


--
-- Name: idem_records_apply_one(bigint, boolean, bytea, bytea, bytea, bytea, bytea, bigint, bigint); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.idem_records_apply_one(INOUT now_at bigint, INOUT written boolean, INOUT state bytea, INOUT sealed bytea, IN record_id bytea, IN token bytea, IN request bytea, IN lease bigint, IN retention bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    settings text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    -- Plans are kept, so one that is made while a table is empty must use the index too.
    settings := set_config('enable_seqscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('lock_timeout', '100ms', true)
        || CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END;
    now_at := coalesce(now_at, (date_part('epoch', clock_timestamp()) * 1000000)::bigint);

    IF request IS NULL THEN
        UPDATE "public"."idem_records" r SET response = sealed, lease_until = NULL, taken_over = false
        WHERE r.ctid = (SELECT o.ctid FROM "public"."idem_records" o
                        WHERE o.id = record_id AND o.owner = token AND o.response IS NULL AND o.expires_at > now_at
                        FOR UPDATE SKIP LOCKED);
        written := FOUND;
    ELSE
        PERFORM FROM "public"."idem_records" seen WHERE seen.id = record_id;
        IF NOT FOUND THEN
            INSERT INTO "public"."idem_records" (expires_at, lease_until, taken_over, id, fingerprint, owner)
            VALUES (now_at + least(retention, 9223372036854775807 - now_at),
                    now_at + least(lease, 9223372036854775807 - now_at), false, record_id, request, token)
            ON CONFLICT (id) DO NOTHING;
            written := FOUND;
        END IF;
    END IF;

    IF written THEN
        sealed := NULL;
    ELSE
        SELECT r.id || r.fingerprint || r.owner || int8send(r.expires_at) || coalesce(int8send(CASE WHEN r.response IS NULL THEN coalesce((SELECT l.lease_until FROM "public"."idem_records_leases" l WHERE l.id = r.id AND l.owner = r.owner), r.lease_until) END) || boolsend(r.taken_over), ''), r.response INTO state, sealed FROM "public"."idem_records" r WHERE r.id = record_id;
    END IF;
END $$;


--
-- Name: idem_records_purge(bigint, bigint, bigint); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.idem_records_purge(INOUT purged bigint, IN now_at bigint, IN most bigint)
    LANGUAGE plpgsql
    AS $$
DECLARE
    settings text;
    places tid[];
    ids bytea[];
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    -- Plans are kept, so one that is made while a table is empty must use the index too.
    settings := set_config('enable_seqscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('lock_timeout', '100ms', true)
        || CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END;
    -- A bitmap scan or a sort would visit every expired record to find a few.
    settings := set_config('enable_bitmapscan', 'off', true) || set_config('jit', 'off', true);
    now_at := coalesce(now_at, (date_part('epoch', clock_timestamp()) * 1000000)::bigint);

    places := ARRAY(
        SELECT r.ctid FROM "public"."idem_records" r
        WHERE r.expires_at <= now_at AND r.expires_at < 9223372036854775807 AND (CASE WHEN r.response IS NULL THEN coalesce((SELECT l.lease_until FROM "public"."idem_records_leases" l WHERE l.id = r.id AND l.owner = r.owner), r.lease_until) END > now_at) IS NOT TRUE
        ORDER BY r.expires_at LIMIT most FOR UPDATE SKIP LOCKED);
    -- A statement of its own, so that it sees a renewal that committed just before the lock.
    WITH deleted AS (
        DELETE FROM "public"."idem_records" r WHERE r.ctid = ANY (places) AND (CASE WHEN r.response IS NULL THEN coalesce((SELECT l.lease_until FROM "public"."idem_records_leases" l WHERE l.id = r.id AND l.owner = r.owner), r.lease_until) END > now_at) IS NOT TRUE
        RETURNING r.id
    ) SELECT count(*), array_agg(id) INTO purged, ids FROM deleted;

    ids := ids || ARRAY(
        SELECT l.id FROM "public"."idem_records_leases" l,
            LATERAL (SELECT FROM "public"."idem_records" r WHERE r.id = l.id AND r.response IS NOT NULL
                     FOR UPDATE SKIP LOCKED) completed
        LIMIT most);
    DELETE FROM "public"."idem_records_leases" l WHERE l.id = ANY (ids);
END $$;


--
-- Name: idem_records_save(text, bytea, bytea, bytea, integer); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.idem_records_save(IN store text, IN record_id bytea, IN token bytea, IN sealed bytea, IN idle_ms integer)
    LANGUAGE plpgsql
    AS $$
DECLARE
    settings text;
    saved boolean;
    idle_limit interval := current_setting('idle_in_transaction_session_timeout');
BEGIN
    IF store IS DISTINCT FROM (SELECT m.store_id FROM "public"."idem_records_meta" m) THEN
        RAISE 'this transaction is not in the idempotency store''s database' USING ERRCODE = 'ID001';
    END IF;

    -- An upsert always goes by the index, and takes no predicate lock. An UPDATE would take one on the
    -- index page, and SERIALIZABLE handlers of unrelated keys would fail each other.
    -- Expiry is not checked: while the row is here under this token, nobody else has run.
    INSERT INTO "public"."idem_records" AS r (expires_at, taken_over, id, fingerprint, owner)
    VALUES (0, false, record_id, '', '')
    ON CONFLICT (id) DO UPDATE SET response = sealed, lease_until = NULL, taken_over = false
        WHERE r.owner = token AND r.response IS NULL
    RETURNING r.response IS NOT NULL INTO saved;
    IF saved IS NOT TRUE THEN
        RAISE 'this run lost its idempotency key or already saved a response' USING ERRCODE = 'ID002';
    END IF;

    -- Or a frozen owner would hold the row for ever.
    IF idle_limit = '0' OR idle_limit > idle_ms * interval '1 millisecond' THEN
        settings := set_config('idle_in_transaction_session_timeout', idle_ms::text, true);
    END IF;
    settings := CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END;
END $$;


--
-- Name: idem_records_swap(bytea[], bytea[], bytea[], bytea[], bigint[], bytea[], bigint[], boolean[], bytea[]); Type: PROCEDURE; Schema: public; Owner: -
--

CREATE PROCEDURE public.idem_records_swap(INOUT written bytea[], IN ids bytea[], IN states bytea[], IN owners bytea[], IN leases bigint[], IN fingerprints bytea[], IN expiries bigint[], IN takeovers boolean[], IN responses bytea[])
    LANGUAGE plpgsql
    AS $$
DECLARE
    settings text;
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    -- Plans are kept, so one that is made while a table is empty must use the index too.
    settings := set_config('enable_seqscan', 'off', true)
        || set_config('plan_cache_mode', 'force_generic_plan', true)
        || set_config('lock_timeout', '100ms', true)
        || CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) ELSE '' END;
    FOR i IN 1 .. cardinality(ids) LOOP
        PERFORM FROM "public"."idem_records" r WHERE r.id = ids[i] FOR UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        -- A statement of its own, so that it sees a renewal that committed just before the lock.
        PERFORM FROM "public"."idem_records" r WHERE r.id = ids[i] AND r.id || r.fingerprint || r.owner || int8send(r.expires_at) || coalesce(int8send(CASE WHEN r.response IS NULL THEN coalesce((SELECT l.lease_until FROM "public"."idem_records_leases" l WHERE l.id = r.id AND l.owner = r.owner), r.lease_until) END) || boolsend(r.taken_over), '') = states[i];
        CONTINUE WHEN NOT FOUND;

        DELETE FROM "public"."idem_records_leases" l WHERE l.id = ids[i];
        IF owners[i] IS NULL THEN
            DELETE FROM "public"."idem_records" r WHERE r.id = ids[i];
        ELSIF fingerprints[i] IS NULL THEN
            INSERT INTO "public"."idem_records_leases" (lease_until, id, owner) VALUES (leases[i], ids[i], owners[i]);
        ELSE
            UPDATE "public"."idem_records" r
            SET expires_at = expiries[i], lease_until = leases[i], taken_over = takeovers[i],
                fingerprint = fingerprints[i], owner = owners[i], response = responses[i]
            WHERE r.id = ids[i];
        END IF;
        written := written || ids[i];
    END LOOP;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: idem_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.idem_records (
    expires_at bigint NOT NULL,
    lease_until bigint,
    taken_over boolean NOT NULL,
    id bytea NOT NULL,
    fingerprint bytea NOT NULL,
    owner bytea NOT NULL,
    response bytea
)
WITH (autovacuum_vacuum_scale_factor='0.05', vacuum_truncate='false');
ALTER TABLE ONLY public.idem_records ALTER COLUMN response SET STORAGE EXTERNAL;


--
-- Name: idem_records_leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.idem_records_leases (
    lease_until bigint NOT NULL,
    id bytea NOT NULL,
    owner bytea NOT NULL
)
WITH (vacuum_truncate='false');


--
-- Name: idem_records_meta; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.idem_records_meta (
    version integer NOT NULL,
    store_id text NOT NULL
);


--
-- Data for Name: idem_records; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.idem_records VALUES (9223372036854775807, NULL, false, '\x6d27691aac5c30af5b4d54b2c12485aeaf36f64e02719f2bec94b1f2418797a6', '\x41250f678609f6f337bd72fe7b956c33b5020978a70643e34a0619beab38219f', '\x9d5d75a24accd9b683e8995e633e4949', '\x0143c6d7d068ff67bdfdfdb50fb12620dd309891c5fa8af740199f08d0a496d290cb228046a68e651b23b9a370');
INSERT INTO public.idem_records VALUES (8106101104299616, NULL, false, '\x5fe1808285c5a4b6f36f1967821b9fc9e5a5456de9a526f768fae071524ca6ce', '\x5e151b50fafbec087e10ce6047764cc2c7e32501c14f47ef88b4d2aca75e43b6', '\x31bb75c5dea897996411ea3430099561', '\x01c631f657346af41e09d8e34273716322b551d8e585fc7f307f78e6e3050e5aa4d6c4959af8eb47795ba1b76f0b846311b1acd8ef7e899d3702b7e9231a70c65dcd2837a720cddd51258d0c08eb03927bf4417d30c9b8f6f812cb7f12b1f8a94a1cab3a75d092f8d2f9fb1239f4105763bea388ea8c222951c3841e3d240d947e08b536e02cb2d2fb5c14');
INSERT INTO public.idem_records VALUES (8106101104301098, NULL, false, '\x29b7109a021be1db8615393c60f1b9922e4a15c45664b49a0e4911439b303362', '\x0fe747daebc147664ac6eefc61b53dd392ea48fd15185dfc91bbdcc9dd5d826a', '\x9d18da9d9d95147c1acb4a521de01027', '\x013f6558c2f775a7d5f2cf0a4ace8584e0949d6d2b337d462b04f94bd41149c50b1d35a6075966714f15e676d070d6b715b6921b036763a800b70b3919b1d487062db6e302d74ef91246f8d7f819d282a824dcc9ff069c30f5648520625a9fca1d7a1e1f7ebd52e9036ef8ce8e0129759839bf33a89e2826a83602195aaf7137356455fcccc823197a46eb');
INSERT INTO public.idem_records VALUES (8106101104302589, NULL, false, '\xd34768646776573c1f250660ee9e37c4c63c00cae26c56c74b46dccd03245a38', '\x735192fb166d6bc651c61d383b14dd9903b20bbd8679fd9440dcd22237bc57f9', '\xe1423f4b0f6191a215f26062c0a88804', '\x010e797d5a6a8ff9839e11d0af8584b1562258ea9c82df362e5922ad84133e8d5ec2543d90d4da8f8004fb7951219f85d89c8853c7afa74817a601ae1ce1280e3e2ed01d820a5f3e423ce795d16d17b87593442fcd6f54c43015a27e7fcd0e4d71183d2976458312c6059da3fe1dfba1a470e010ab5cd66c4bb1e74eee8ba7bfb8acd2a57e226193bba75d');
INSERT INTO public.idem_records VALUES (8106101104303957, NULL, false, '\x319b7be292c4b7c2acfef54ceb0ab7ebefcef26f2df69befc07524543e1749bc', '\xf56225988bc0165d0e912c55f7d1c50e08ad99f4a132616ba7eaa47376e911a3', '\x89e9b82c326564f8de1cb04bde2da586', '\x012ef58b7816e45db31b6677e18bddb54626610db8a32e0c4e85a1e9778adab89b0a2af431314bfac5bb6b741c5d03e8664475f5efdae1e1de066e67ca22c08a5409b24d7747f03cfa28ba111207122cf137c4562f963478604739af5b5d312d44322496da30000b0fd124378ea738003e47e261cefdae1120e1a8819073296968431f4ba1e9d1450aa2ad');
INSERT INTO public.idem_records VALUES (9223372036854775807, NULL, false, '\xd4dca483a6e16ecc13fa8163b444612b0e1734fb2c39e7b9719595b7b007a6fe', '\x78f4f2d0ee4610994d9c74d9a9a40f94a52be2a680023456f54fbe9af0abe1c4', '\x34bb3b577ef65bd48bd6a5486412f135', '\x010db95782657b2ace42a895b6e5c638088f0f42af7251746a42ce84ff367285e3b548a4ec9b06a95d205532a508c99e126b4c7c7985cbf5c041b1c63a8dff9714db2438259a1b5425109fc737e7a1ecca05862f6405863d8f3ab548b47c18afd2069f974516a2cd0777c12e53f5008edf0340633266d13dc855d246e666a2d53ab0b79111cd2f19377fcd');
INSERT INTO public.idem_records VALUES (9223372036854775807, NULL, false, '\x3d15fd1b8c2247d7170632eec6dc59ddd833169e92a40f4acd5f1e80f2edf0fb', '\x14d50986a1291f02b6e4258f8a9bbec3970cce68d236c0cc8f7fbd19389fd384', '\x821b7bb87dd89e46d4a210708df5d6a3', '\x000100c9000c636f6e74656e742d74797065000000186170706c69636174696f6e2f6f637465742d73747265616d00046c696e6b000000043c2f623e00046c696e6b000000043c2fe93e0000000074686520666972737420726573706f6e73652000ff');
INSERT INTO public.idem_records VALUES (9223372036854775807, NULL, false, '\x6dab03e6aebe56d3964c1304ea59f67901de61e40c2eaf546e58ecc35044378b', '\x49a55997007cb558bb99727ee469a73b9080bf6845431d897113f74f6174467b', '\x076a768e9c0726b7c64d93da1871c670', '\x019c2d70cec687eb47664586dd21c69034dd2b635b95269c9b8db34cf4bad3fa66c91737a0bb9c10515fa3a6');
INSERT INTO public.idem_records VALUES (9223372036854775807, 1798901164311214, false, '\x445df1c3db74fd080a8ce801f2529ba1d0e8c7bbad7dccddf7c475672ea400ab', '\x5b6e747a7c3d211c542bf78831d351d5cad680c37d10bdfcfaf8b47972878256', '\xfead2242d1f4780fa2c9cf01a9ab9e4e', NULL);


--
-- Data for Name: idem_records_leases; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.idem_records_leases VALUES (1798901104311917, '\x445df1c3db74fd080a8ce801f2529ba1d0e8c7bbad7dccddf7c475672ea400ab', '\xfead2242d1f4780fa2c9cf01a9ab9e4e');


--
-- Data for Name: idem_records_meta; Type: TABLE DATA; Schema: public; Owner: -
--

INSERT INTO public.idem_records_meta VALUES (1, 'd0cc2097-5143-400a-a500-5d9597873a6b');


--
-- Name: idem_records_leases idem_records_leases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.idem_records_leases
    ADD CONSTRAINT idem_records_leases_pkey PRIMARY KEY (id);


--
-- Name: idem_records idem_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.idem_records
    ADD CONSTRAINT idem_records_pkey PRIMARY KEY (id);


--
-- Name: idem_records_expiry; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX idem_records_expiry ON public.idem_records USING btree (expires_at) WHERE (expires_at < '9223372036854775807'::bigint);


--
-- PostgreSQL database dump complete
--


