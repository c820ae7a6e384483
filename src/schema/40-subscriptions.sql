-- Subscriptions: the addresses that messages are taken from.

CREATE TABLE semsg_internal.subscription (
    name text PRIMARY KEY,
    broker text NOT NULL REFERENCES semsg_internal.broker,
    address text NOT NULL,
    prefixes text[] NOT NULL,
    gap_timeout interval NOT NULL,
    home text NOT NULL);
CALL semsg_internal.keep_in_dumps('semsg_internal.subscription');
CALL semsg_internal.tell_workers_of('semsg_internal.subscription');

CREATE FUNCTION semsg.subscribe(
    name text, broker text, address text, prefixes text[] DEFAULT NULL,
    gap_timeout interval DEFAULT '30 seconds', replace boolean DEFAULT false)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    name := semsg_internal.object_name(name);
    IF (gap_timeout BETWEEN '0' AND '1 year') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'gap_timeout must be between 0 and a year';
    END IF;

    INSERT INTO semsg_internal.subscription
    SELECT name, semsg_internal.existing_broker(broker),
           semsg_internal.required(address, 'address'),
           semsg_internal.prefix_list(coalesce(prefixes, '{*}')), gap_timeout, h.home
    FROM semsg_internal.this_home h
    ON CONFLICT ON CONSTRAINT subscription_pkey DO UPDATE
    SET broker = excluded.broker, address = excluded.address, prefixes = excluded.prefixes,
        gap_timeout = excluded.gap_timeout
    WHERE replace;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_duplicate('subscription', name);
    END IF;
END $$;
COMMENT ON FUNCTION semsg.subscribe IS 'takes messages from an address at a broker, and applies them';

CREATE FUNCTION semsg.unsubscribe(name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM semsg_internal.subscription s WHERE s.name = unsubscribe.name;
    IF NOT FOUND THEN
        CALL semsg_internal.refuse_missing('subscription', name, 'subscriptions');
    END IF;
END $$;
COMMENT ON FUNCTION semsg.unsubscribe IS 'removes a subscription; its queue stays at the broker';

CREATE VIEW semsg.subscriptions AS
SELECT name, broker, address, prefixes, gap_timeout FROM semsg_internal.subscription;
COMMENT ON VIEW semsg.subscriptions IS 'where messages are taken from';

CREATE FUNCTION semsg.receive(message bytea, subscription text DEFAULT NULL) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'semsg_receive';
COMMENT ON FUNCTION semsg.receive IS
    'verifies and applies a message as the applier would, and says what became of it';

CALL semsg_internal.allow('monitor', 'SELECT ON semsg.subscriptions');
CALL semsg_internal.allow('admin', 'EXECUTE ON FUNCTION semsg.subscribe, semsg.unsubscribe');
