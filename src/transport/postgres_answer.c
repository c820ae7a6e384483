/*
 * postgres_answer.c
 *		Checks the results of a server that holds a queue, and reports them to the session.
 *
 * The server is not trusted.  This file uses no connection, so that it can be fuzzed.
 */
#include "transport/postgres_answer.h"

/*
 * Whether the result has these columns and at most these rows, each led by a number of this size.
 */
static bool
check_form(SemsgQueueSession *session, const PGresult *result, int columns, int least, int most,
		   int size)
{
	int rows = PQntuples(result);
	bool ok = PQnfields(result) == columns && rows >= least && rows <= most;

	for (int row = 0; ok && row < rows; row++)
		ok = PQgetlength(result, row, 0) == size;
	if (!ok)
		semsg_queue_session_fail(session, "the server's answer is malformed", semsg_text(NULL),
								 NULL);
	return ok;
}

/* The number in a row's first column, whose size has been checked. */
static int64_t
number_in(const PGresult *result, int row)
{
	const unsigned char *bytes = (const unsigned char *) PQgetvalue(result, row, 0);
	uint64_t number = 0;

	for (int i = 0; i < PQgetlength(result, row, 0); i++)
		number = number << 8 | bytes[i];
	return (int64_t) number;
}

static bool
fail_without_queues(SemsgQueueSession *session, const char *problem, const char *remedy)
{
	semsg_queue_session_fail(session, "the other side has no queues", semsg_text(problem), remedy);
	return false;
}

bool
semsg_postgres_read_greeting(SemsgQueueSession *session, const PGresult *result, int backend_pid)
{
	if (!check_form(session, result, 2, 1, 1, sizeof(int32_t)))
		return false;
	session->must_poll = number_in(result, 0) != backend_pid;

	if (PQgetisnull(result, 0, 1))
		return fail_without_queues(
			session, "semsg is not installed in that database",
			"Check the name of the database. Run CREATE EXTENSION semsg there, and semsg.pair().");
	if (strcmp(PQgetvalue(result, 0, 1), "1.0") == 0)
		return fail_without_queues(
			session, "semsg is at version 1.0 in that database",
			"Install 1.1 or later there, run ALTER EXTENSION semsg UPDATE, and semsg.pair().");
	return true;
}

void
semsg_postgres_read_answer(SemsgQueueSession *session, const PGresult *result, const char *warning)
{
	const SemsgQueueCall *call = &session->call;

	if (call->type == SEMSG_QUEUE_TAKE)
	{
		if (!check_form(session, result, 2, 0, call->count, sizeof(int64_t)))
			return;
		for (int row = 0; row < PQntuples(result); row++)
			semsg_queue_session_on_message(
				session, number_in(result, row),
				(SemsgText){PQgetvalue(result, row, 1), (size_t) PQgetlength(result, row, 1)});
		semsg_queue_session_on_answer(session, 0);
	}
	else if (call->is_durable && warning[0])
	{
		/* A commit whose wait for a standby is cancelled succeeds, with only a warning. */
		semsg_queue_session_fail(session, "the server warned as it stored messages",
								 semsg_text(warning), NULL);
	}
	else if (check_form(session, result, 1, 1, 1, sizeof(int32_t)))
		semsg_queue_session_on_answer(session, (int) number_in(result, 0));
}
