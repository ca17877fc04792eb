// Locations of objects: `s3://bucket/key`, `file:///path` and their other spellings.
// What follows the scheme is opaque bytes: nothing is decoded, and S3 keys are never tidied.
#pragma once
#include "base/arena.h"

// How canonical locations start. What follows the first is an absolute path.
#define LOCATION_FILE "file://"
#define LOCATION_S3 "s3://"

// One spelling for comparing: s3a: and s3n: become s3:, and /x, file:/x and file:///x become
// file:///x, with repeated slashes and "." steps dropped. Other schemes come back as they are.
const char *location_canonical(const char *location, Arena *arena);

// Whether `location` lies strictly below the folder `root`, in whatever spellings. A whole step
// must match, so w/t does not contain w/t2/f, and a location with a ".." step is below nothing.
bool location_contains(const char *root, const char *location);

// Whether `location` is the folder `root`, closing slashes aside, or lies below it.
bool location_covers(const char *root, const char *location);

// Whether a canonical S3 location means the same to every store and in a policy: it has no empty,
// "." or ".." step, no control character, and none of * ? $ and the backslash.
bool location_is_plain(const char *location);

const char *location_last_step(const char *location); // Borrowed from it.

// `root` and `relative` with exactly one slash between them.
const char *location_join(const char *root, const char *relative, Arena *arena);
