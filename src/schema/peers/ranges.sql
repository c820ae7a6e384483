-- Sets of message numbers.  In SQL they are multiranges, and on the wire lists of [first, last].
-- A "range map" is a JSON object from a stream's id to a multirange as text, with no empty one.

CREATE OR REPLACE FUNCTION semsg_internal.numbers(first bigint, last bigint) RETURNS int8multirange
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN first <= last THEN int8multirange(int8range(first, last, '[]')) ELSE '{}' END;

-- The id in the name of one of this database's own streams: see wire/stream_name.h.
CREATE OR REPLACE FUNCTION semsg_internal.stream_id(stream text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN split_part(stream, '.', 1);

-- The id of the stream that this one follows.  A route's first stream follows the route's origin,
-- with which its id starts: see route_origin().
CREATE OR REPLACE FUNCTION semsg_internal.stream_before(stream text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN coalesce(nullif(split_part(stream, '.', 2), ''), left(stream, 12));

CREATE OR REPLACE FUNCTION semsg_internal.ranges_in(map jsonb, stream text) RETURNS int8multirange
LANGUAGE sql STABLE RETURN coalesce((map ->> stream)::int8multirange, '{}');

CREATE OR REPLACE FUNCTION semsg_internal.intersect_maps(a jsonb, b jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(stream, common::text), '{}')
        FROM jsonb_object_keys(a) stream,
             LATERAL (SELECT semsg_internal.ranges_in(a, stream) * semsg_internal.ranges_in(b, stream)) c (common)
        WHERE NOT isempty(common));

-- Parses the Data of a probe or receipt, or raises a data exception.  Exponents are refused, since a
-- short list of numbers such as 1e100000 takes a gigabyte as text.
CREATE OR REPLACE FUNCTION semsg_internal.parse_data(data text) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF jsonb_typeof(data::jsonb) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'it is not a JSON object';
    ELSIF regexp_replace(data, E'"([^"\\\\]|\\\\.)*"', '', 'g') ~ '[0-9][eE]' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a number has an exponent';
    END IF;
    RETURN data::jsonb;
END $$;

-- Returns a stream's id from the wire, or raises a data exception if it is too long or odd to repeat.
CREATE OR REPLACE FUNCTION semsg_internal.id_from_wire(id text) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF (id ~ '^[0-9A-Za-z_-]{1,64}$') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a stream''s id is malformed';
    END IF;
    RETURN id;
END $$;

-- Only the lowest 25 ranges of each stream go on the wire, so that a receipt fits in one field even
-- if it has 20 streams and every number has 19 digits.
CREATE OR REPLACE FUNCTION semsg_internal.map_to_wire(map jsonb) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT coalesce(jsonb_object_agg(stream, (
            SELECT coalesce(jsonb_agg(jsonb_build_array(lower(r), upper(r) - 1) ORDER BY r), '[]')
            FROM (SELECT unnest(semsg_internal.ranges_in(map, stream)) LIMIT 25) lowest (r))), '{}')
        FROM jsonb_object_keys(map) stream);

-- Keeps the streams that have no ranges.  Raises a data exception if the value is malformed.
-- It is called for every receipt, and PL/pgSQL keeps its plan.
CREATE OR REPLACE FUNCTION semsg_internal.map_from_wire(wire jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(key, (
                SELECT coalesce(range_agg(r), '{}')::text
                FROM jsonb_array_elements(value) pair,
                     unnest(semsg_internal.numbers((pair ->> 0)::bigint, (pair ->> 1)::bigint)) r)), '{}')
            FROM jsonb_each(wire));
END $$;

-- The numbers of a sender's stream that this database has dealt with.
CREATE OR REPLACE FUNCTION semsg_internal.seen_numbers(of_sender int, of_stream text)
RETURNS int8multirange
LANGUAGE sql STABLE
RETURN (SELECT coalesce(range_agg(int8range(first, least(last, 9223372036854775806), '[]')), '{}')
        FROM semsg_internal.seen_range
        WHERE sender = of_sender AND stream = of_stream AND first < 9223372036854775807);

CREATE OR REPLACE FUNCTION semsg_internal.peer_interval() RETURNS interval
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'semsg_peer_interval';

CALL semsg_internal.allow('monitor',
    'EXECUTE ON FUNCTION semsg_internal.numbers, semsg_internal.peer_interval');
