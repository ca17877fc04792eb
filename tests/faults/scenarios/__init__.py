"""What the fault sweep goes through."""

from collections.abc import Callable

from tests.faults.scenarios.commits import (
    Commit,
    RebaseOfAppends,
    RebaseOverCompaction,
    Rollback,
    Transaction,
    Violation,
)
from tests.faults.scenarios.common import KEY
from tests.faults.scenarios.lifetime import FirstStart, Recover, Resume, Schedule, Stop
from tests.faults.scenarios.names import Drop, PlainDrop, Purge, Rename, ReplaceView, Restore
from tests.faults.scenarios.refs import DeleteBranch, Fork, Merge
from tests.faults.scenarios.rows import (
    CreateByWriting,
    Crowd,
    FollowTable,
    Import,
    KeyedSum,
    Read,
    Tombstone,
    Upsert,
)
from tests.faults.scenarios.services import (
    Archive,
    Clean,
    Cluster,
    Compact,
    ConvertDeletes,
    Index,
    Mirroring,
    Orphans,
    Retention,
    RewriteManifests,
    Statistics,
    Unmirroring,
)
from tests.faults.sweep import Scenario

COPY_ON_WRITE = {"frazil.write.mode": "copy-on-write"}
SCENARIOS: dict[str, Callable[[], Scenario]] = {
    "commit": Commit,
    "checked-commit": lambda: Commit({"frazil.key.enforce": "true"}, KEY),
    "transaction": Transaction,
    "rebase-over-compaction": RebaseOverCompaction,
    "rebase-of-appends": RebaseOfAppends,
    "duplicate-key": lambda: Violation({"frazil.key.enforce": "true"}),
    "clash-of-appends": lambda: Violation({"frazil.commit.rebase": "appends"}),
    "rollback": Rollback,
    "upsert-v2": lambda: Upsert(2),
    "upsert-v3": lambda: Upsert(3),
    "upsert-copy-on-write": lambda: Upsert(2, COPY_ON_WRITE),
    "upsert-merging": lambda: Upsert(2, {"commit.manifest.min-count-to-merge": "2"}),
    "crowd": Crowd,
    "keyed-sum": KeyedSum,
    "tombstone": Tombstone,
    "create-by-writing": CreateByWriting,
    "stream": FollowTable,
    "read": Read,
    "import": lambda: Import(is_following=False),
    "import-again": lambda: Import(is_following=True),
    "index": Index,
    "statistics": Statistics,
    "mirror": Mirroring,
    "mirror-off": Unmirroring,
    "deletes": ConvertDeletes,
    "compact-v2": lambda: Compact(2),
    "compact-v3": lambda: Compact(3),
    "manifests": RewriteManifests,
    "cluster": Cluster,
    "retention": Retention,
    "clean": Clean,
    "archive": Archive,
    "orphans": Orphans,
    "schedule": Schedule,
    "rename": Rename,
    "replace-view": ReplaceView,
    "drop": Drop,
    "plain-drop": PlainDrop,
    "restore": Restore,
    "purge": Purge,
    "stop": Stop,
    "first-start": FirstStart,
    "resume": lambda: Resume(2),
    "recover": Recover,
    "fork": Fork,
    "merge": Merge,
    "delete-branch": DeleteBranch,
}
