/*
 * database.h
 *		The connection of the subcommands that need a database.
 */
#ifndef SEMSG_DATABASE_H
#define SEMSG_DATABASE_H

#include <libpq-fe.h>
#include <stdint.h>

#include "protocol/error.h"

#define SEMSG_DATABASE_HELP                                                                        \
	"  -d, --dbname NAME       a database, connection string or URI; PGHOST and the\n"             \
	"                          other PG* variables apply\n"

/* NULL unless the database has the extension.  "dbname" and "timeout_s" may be NULL. */
extern PGconn *semsg_database_connect(const char *dbname, const char *timeout_s, SemsgError *error);

/* Returns the result if it is no failure, and else clears it and returns NULL. */
extern PGresult *semsg_database_check(PGconn *connection, PGresult *result, SemsgError *error);
extern PGresult *semsg_database_query(PGconn *connection, const char *sql, int count,
									  const char *const *values, SemsgError *error);
extern bool semsg_database_run(PGconn *connection, const char *sql, SemsgError *error);

/* NULL reads as 0. */
extern int64_t semsg_database_number(const PGresult *result, int row, int column);

#endif
