/*
 * command.h
 *		The one table of commands and their fields.
 */
#ifndef SEMSG_COMMAND_H
#define SEMSG_COMMAND_H

#include "protocol/text.h"

/* These numbers are stored in packs: add at the end only. */
typedef enum SemsgCommandId
{
	SEMSG_ADD_REPLICA,
	SEMSG_FILE_AVAILABLE,
	SEMSG_FILE_NOT_AVAILABLE,
	SEMSG_FILE_DELETED,
	SEMSG_CHMOD,
	SEMSG_CHOWN,
	SEMSG_SET_ACL,
	SEMSG_RECONCILE,
	SEMSG_RENAME,
	SEMSG_RENAME_DIRECTORY,
	SEMSG_FILE_CHANGED,
	SEMSG_PROBE,
	SEMSG_RECEIPT,
	SEMSG_COMMAND_COUNT
} SemsgCommandId;

/* A set of commands, with one bit for each. */
typedef uint32_t SemsgCommandSet;
#define SEMSG_COMMAND_BIT(command) ((SemsgCommandSet) 1 << (command))

/* Probes and receipts travel outside the streams.  Users never name them, not even in trust. */
static inline bool
semsg_is_control(SemsgCommandId id)
{
	return id == SEMSG_PROBE || id == SEMSG_RECEIPT;
}

/* The others pass between databases.  No user sends or handles them, and they change no file. */
static inline bool
semsg_is_notification(SemsgCommandId id)
{
	return id != SEMSG_RECONCILE && !semsg_is_control(id);
}

/* The fields of Probe and of Receipt, which docs/protocol.md describes. */
enum
{
	SEMSG_PROBE_PEER,
	SEMSG_PROBE_ROUTE,
	SEMSG_PROBE_TOKEN,
	SEMSG_PROBE_DATA
};
enum
{
	SEMSG_RECEIPT_TOKEN,
	SEMSG_RECEIPT_DATA
};

/* Rename and RenameDirectory have two names: the old one, and the new one in this field. */
#define SEMSG_NEWNAME_FIELD 1

/* The field of AddReplica that holds the LFN. */
#define SEMSG_LFN_FIELD 0

/* Returns whether the command renames a file or a directory. */
static inline bool
semsg_is_rename(SemsgCommandId id)
{
	return id == SEMSG_RENAME || id == SEMSG_RENAME_DIRECTORY;
}

/* The fields of Reconcile, which docs/protocol.md describes. */
enum
{
	SEMSG_RECONCILE_PREFIX,
	SEMSG_RECONCILE_PEER,
	SEMSG_RECONCILE_RUN,
	SEMSG_RECONCILE_VERB,
	SEMSG_RECONCILE_STEP,
	SEMSG_RECONCILE_PART,
	SEMSG_RECONCILE_TOTAL,
	SEMSG_RECONCILE_DATA
};

/* Whether an entry of this normal name is about no file, like a ping, and so passes any prefix. */
static inline bool
semsg_concerns_no_file(SemsgCommandId id, SemsgText name)
{
	return id == SEMSG_RECONCILE && semsg_text_equal(name, SEMSG_LITERAL("*"));
}

#define SEMSG_MAX_FIELDS 12

typedef enum SemsgType
{
	SEMSG_NULL,
	SEMSG_STRING,
	SEMSG_INT32,
	SEMSG_INT64
} SemsgType;

/* What a field means, which decides how it is checked and how people may spell it. */
typedef enum SemsgFieldKind
{
	SEMSG_KIND_TEXT,
	SEMSG_KIND_NAME,
	SEMSG_KIND_MODE,
	SEMSG_KIND_SIZE,
	SEMSG_KIND_ACL,
	SEMSG_KIND_CHOICE
} SemsgFieldKind;

/*
 * The parts of a file's state that an entry can write, one bit for each.  writes.h draws the
 * conclusions.  Unfinished reconciliations store these numbers.
 */
typedef enum SemsgWrite
{
	SEMSG_WRITES_PERMISSIONS = 0x1, /* the nine rwx bits */
	SEMSG_WRITES_ACL = 0x2,
	SEMSG_WRITES_USER = 0x4,
	SEMSG_WRITES_GROUP = 0x8,
	SEMSG_WRITES_AVAILABILITY = 0x10,
	SEMSG_WRITES_EXISTENCE = 0x20,    /* whether there is a file of that name */
	SEMSG_WRITES_SPECIAL_BITS = 0x40, /* setuid, setgid and sticky */
	SEMSG_WRITES_SIZE = 0x80,
	SEMSG_WRITES_CSUMTYPE = 0x100,
	SEMSG_WRITES_CSUMVALUE = 0x200,
	SEMSG_WRITES_SERVER = 0x400,
	SEMSG_WRITES_STATUS = 0x800,
	SEMSG_WRITES_F_TYPE = 0x1000,
	SEMSG_WRITES_POOLNAME = 0x2000,
	SEMSG_WRITES_FS = 0x4000,
	SEMSG_WRITES_LFN = 0x8000,
	SEMSG_WRITES_GUID = 0x10000,
	SEMSG_WRITES_DELETION = 0x20000, /* the file is gone, with all its state */
	SEMSG_WRITES_NAME = 0x40000      /* the file, with all its state, has another name */
} SemsgWrite;

/* A set of SemsgWrite bits. */
typedef uint32_t SemsgWrites;

#define SEMSG_WRITES_MODE (SEMSG_WRITES_PERMISSIONS | SEMSG_WRITES_SPECIAL_BITS)
#define SEMSG_WRITES_WHOLE_FILE (2 * SEMSG_WRITES_DELETION - 1)

typedef struct SemsgFieldSpec
{
	const char *tag;    /* "Unixperm" */
	const char *column; /* the tag in lower case */
	SemsgType type;
	SemsgFieldKind kind;
	bool required;
	const char *choices; /* the letters that a SEMSG_KIND_CHOICE may be */
	SemsgWrites writes;  /* what the field writes when it is present */
	size_t tag_length;
} SemsgFieldSpec;

typedef struct SemsgCommand
{
	const char *name; /* "Chmod" */
	int field_count;
	int file_field;                          /* the one that names the file: Filename or Sfn */
	SemsgFieldSpec fields[SEMSG_MAX_FIELDS]; /* in the protocol's order */
} SemsgCommand;

extern const SemsgCommand semsg_commands[SEMSG_COMMAND_COUNT];

/* Looks a name up exactly as the wire has it. */
extern bool semsg_command_find(SemsgText name, SemsgCommandId *id);

/* Looks a name up as people type it: in any case, with "_" or "-", with or without "File". */
extern bool semsg_command_parse(SemsgText name, SemsgCommandId *id);

#endif
