-- A peer is diverged when it takes its sender for a new one, and only then.
\i test/peers/setup.sql
CALL send(1);
SELECT arrive(2);
CALL whole_round();
TABLE site;

-- Another sender has the peer's token, as a clone with an identity of its own does.
SELECT FROM semsg.trust('/CN=clone', '{Chmod}', '{/data}');
SELECT semsg_internal.store_probe(
    semsg_internal.record_signer('/CN=clone', '/CN=CA', 'root', true, now(), now()),
    'out', token, number, 'in', false, semsg_internal.probe_data(p, NULL))
FROM semsg_internal.peer p JOIN semsg_internal.route_probe USING (route);
SELECT count(*), count(DISTINCT key) FROM semsg_internal.due_receipts(true);
SELECT take(data::text, created + 1) FROM semsg_internal.answer a
JOIN semsg_internal.sender s ON s.id = a.sender WHERE s.subject = '/CN=clone';
TABLE site;
SELECT FROM semsg.distrust('/CN=clone');

-- The sender moves to another issuer, which was not named together with the old one.
CREATE PROCEDURE round_under(anchor text) LANGUAGE plpgsql AS $$
DECLARE
    number bigint := (semsg_internal.make_probe('out')).created;
BEGIN
    PERFORM semsg_internal.store_probe(
        semsg_internal.record_signer(regress.dn('catalogue'), anchor, 'root', true, now(), now()),
        'out', p.token, number, 'in', false, semsg_internal.probe_data(p, NULL))
    FROM semsg_internal.peer p;
    CALL answer();
END $$;
SELECT issuer AS old_issuer FROM semsg_internal.sender WHERE subject = regress.dn('catalogue') \gset
SELECT FROM semsg.trust(regress.dn('catalogue'), '{Chmod}', '{/data}', issuer => '/CN=New');
CALL round_under('/CN=New');
SELECT state, diverged_why FROM semsg.peers;
SELECT semsg.backfill() AS run \gset
SELECT FROM semsg_internal.end_run(:run, NULL);
CALL round_under('/CN=New');
TABLE site;

-- Naming both afterwards is no second change.
SELECT FROM semsg.trust(regress.dn('catalogue'), '{Chmod}', '{/data}', issuers => ARRAY[:'old_issuer', '/CN=New']);
CALL round_under('/CN=New');
TABLE site;
