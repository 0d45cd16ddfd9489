package guardcmd

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// enforcementRecord stores on disk the policy, lock and mode that guards with the same --policy and --lock last
// enforced, so that deleting the policy or the lock cannot make a restarted guard only observe. Each of the three
// has its own file in the state folder, so guards that start together need no file lock.
type enforcementRecord struct {
	// dir is empty if there is no state folder.
	dir string
}

// The names of an enforcementRecord's files. Each holds the path or the mode that was in force.
const (
	hadLock   = "lock"
	hadPolicy = "policy"
	hadMode   = "mode"
)

// enforcementRecordFor finds the record by the flags as they were given, since a policy that has vanished no longer says where its lock is.
func enforcementRecordFor(stateDir, policyFlag, lockFlag string) enforcementRecord {
	if stateDir == "" {
		return enforcementRecord{}
	}
	place := resolved(cmp.Or(policyFlag, policy.Name))
	if lockFlag != "" {
		place += "\x00" + resolved(lockFlag)
	}
	sum := sha256.Sum256([]byte(place))
	return enforcementRecord{filepath.Join(stateDir, fmt.Sprintf("enforced-%x", sum[:8]))}
}

// resolved returns a canonical absolute path, whether or not the file exists.
func resolved(path string) string {
	path, _ = filepath.Abs(path) // It fails only without a current folder, where no file is found either.
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path))
	}
	return path
}

// check returns an error if a guard that enforced before would start without its policy or lock, or only observe.
// asked is the mode from --mode or the policy, and a path is empty if its file is missing.
func (e enforcementRecord) check(asked guard.Mode, policyPath, lockPath string) error {
	if e.dir == "" || asked == guard.Observe {
		return nil
	}
	for _, fact := range []struct {
		name, problem string
		lost          bool
	}{
		{hadPolicy, "with the policy %s, which is gone: restore it", policyPath == ""},
		{hadLock, "with the lock %s, and has none: restore it, or approve the tools with toolvigil pin", lockPath == ""},
		{hadMode, "in mode %s, and would only observe: set the mode again", asked == "" && lockPath == ""},
	} {
		if was, err := os.ReadFile(filepath.Join(e.dir, fact.name)); err == nil && fact.lost {
			return fmt.Errorf("this guard has enforced %s. To do without, pass --mode observe, or delete %s",
				fmt.Sprintf(fact.problem, strings.TrimSpace(string(was))), e.dir)
		}
	}
	return nil
}

// remember records the mode, policy and lock of an enforcing guard. In observe mode it leaves the record alone,
// since enforcing guards may share it.
func (e enforcementRecord) remember(mode guard.Mode, policyPath, lockPath string) error {
	if mode == guard.Observe {
		return nil
	}
	if e.dir == "" {
		return environ.ErrNoStateDir
	}
	err := os.MkdirAll(e.dir, 0o700)
	note := func(fact, value string) {
		err = cmp.Or(err, os.WriteFile(filepath.Join(e.dir, fact), []byte(value+"\n"), 0o600))
	}
	note(hadMode, string(mode))
	for fact, path := range map[string]string{hadPolicy: policyPath, hadLock: lockPath} {
		if path != "" {
			note(fact, resolved(path))
		}
	}
	return err
}
