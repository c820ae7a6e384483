/*
 * main.c
 *		The semsg command.
 */
#include <stdio.h>
#include <string.h>

int
main(int argc, char **argv)
{
	if (argc != 2 || strcmp(argv[1], "--version") != 0)
	{
		(void) fputs("Usage: semsg --version\n", stderr);
		return 2;
	}
	return puts("semsg " SEMSG_VERSION) < 0;
}
