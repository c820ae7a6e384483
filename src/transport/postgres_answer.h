/*
 * postgres_answer.h
 *		Checks the results of a server that holds a queue, and reports them to the session.
 *
 * Results are binary, and their statements have committed.  A malformed one fails the link.
 */
#ifndef SEMSG_POSTGRES_ANSWER_H
#define SEMSG_POSTGRES_ANSWER_H

#include <libpq-fe.h>

#include "transport/queue_session.h"

/*
 * Reads the server's process id and its version of semsg.  The session must poll if that id is not
 * backend_pid, which the connection was given.  Returns false if it has failed the link.
 */
extern bool semsg_postgres_read_greeting(SemsgQueueSession *session, const PGresult *result,
										 int backend_pid);

/* Reads the result of the session's present call.  "warning" came during it, or is empty. */
extern void semsg_postgres_read_answer(SemsgQueueSession *session, const PGresult *result,
									   const char *warning);

#endif
