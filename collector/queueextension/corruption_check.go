package queueextension

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bbolterrors "go.etcd.io/bbolt/errors"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/base/environ"
)

const (
	// checkerName is the argv[0] under which a binary reads a queue's file, and ends.
	checkerName = "toolvigil-queue-check"
	// damagedStatus is also the status with which Go ends after a panic or a fault.
	damagedStatus = 2
	damagedPrefix = "damaged-"
)

// On a damaged file, bbolt faults or panics in a goroutine of its own, where nothing can recover. So the
// binary is first run as a child process that only reads the file. This is that child.
func init() {
	if len(os.Args) != 2 || os.Args[0] != checkerName {
		return
	}
	debug.SetMaxStack(16 << 20) // A cycle of pages then overflows the stack quickly.
	err := readAll(os.Args[1])
	if _, fromSystem := errors.AsType[syscall.Errno](err); err == nil || fromSystem || errors.Is(err, bbolterrors.ErrTimeout) {
		os.Exit(0) // The parent reports these errors when it opens the file.
	}
	fmt.Fprintln(os.Stderr, "bbolt:", err)
	os.Exit(damagedStatus)
}

func readAll(path string) error {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer db.Close()
	return db.View(func(tx *bbolt.Tx) error {
		if info, err := os.Stat(path); err == nil && info.Size() < tx.Size() {
			return fmt.Errorf("the file has %d of its %d bytes", info.Size(), tx.Size())
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, value []byte) error {
				crc32.ChecksumIEEE(value) // It faults on a value that lies beyond the file.
				return nil
			})
		})
	})
}

// findDamage has a child process read the whole file. It returns what is wrong with it, or "" if no damage was found.
func findDamage(ctx context.Context, path string) string {
	self := "/proc/self/exe"
	if _, err := os.Stat(self); err != nil {
		self, _ = os.Executable() // Without it the file is opened unchecked.
	}
	cmd := exec.CommandContext(ctx, self, path)
	cmd.Args[0], cmd.Env = checkerName, append(environ.WithoutCredentials(os.Environ()), "GOTRACEBACK=single")
	output, _ := cmd.CombinedOutput() // A child that could not run, or was killed, proves nothing.
	if cmd.ProcessState.ExitCode() != damagedStatus || !bytes.Contains(output, []byte("bbolt")) {
		return ""
	}
	first, _, _ := strings.Cut(string(output), "\n")
	return first
}

// renameDamagedFiles renames the files that would crash the collector at every start.
func renameDamagedFiles(ctx context.Context, dir string, logger *zap.Logger) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "exporter_") {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		why := findDamage(ctx, path)
		if why == "" {
			continue
		}
		aside := filepath.Join(dir, damagedPrefix+time.Now().UTC().Format("20060102T150405Z")+"-"+entry.Name())
		if err := os.Rename(path, aside); err != nil {
			return fmt.Errorf("the queue's file is damaged (%s), and cannot be set aside: %w", why, err)
		}
		logger.Error("The queue's file is damaged and was set aside; the spans that waited in it are lost",
			zap.String("file", aside), zap.String("cause", why))
	}
	return nil
}
