package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/toolvigil/toolvigil/schemas"
)

// prepare brings the schema up to date. Two processes may run it at once, and
// one may die half way, so every statement is harmless when repeated and a step
// is recorded only when it is complete.
func (s *Store) prepare(ctx context.Context) error {
	l, err := openLayout(ctx, s.client, s.cluster)
	defer l.close()
	if err != nil {
		return err
	}
	if err := s.migrate(ctx, l); err != nil {
		return err
	}
	if err := s.recallVersion(ctx); err != nil {
		return err
	}
	if err := s.applyRetention(ctx, l); err != nil {
		return fmt.Errorf("setting retention: %w", err)
	}
	if err := s.tuneMerges(ctx, l); err != nil {
		return fmt.Errorf("tuning merges: %w", err)
	}
	if err := s.applyFsync(ctx, l); err != nil {
		return fmt.Errorf("setting fsync: %w", err)
	}
	return s.replaceViews(ctx, l)
}

const createMigrations = `CREATE TABLE IF NOT EXISTS migrations (number UInt32, applied DateTime('UTC') DEFAULT now())
	ENGINE = ReplacingMergeTree ORDER BY number`

func (s *Store) migrate(ctx context.Context, l *layout) error {
	if err := l.apply(ctx, createMigrations); err != nil {
		return err
	}
	var done uint32
	if err := s.conn.QueryRow(ctx, "SELECT max(number) FROM migrations").Scan(&done); err != nil {
		return err
	}
	files, err := sqlIn("clickhouse/migrations")
	if err != nil {
		return err
	}
	if int(done) > len(files) {
		return fmt.Errorf("the database has schema version %d, and this Toolvigil knows only %d: upgrade it", done, len(files))
	}
	for i := int(done); i < len(files); i++ {
		if err := l.apply(ctx, files[i].statements()...); err != nil {
			return fmt.Errorf("migration %s: %w", files[i].name, err)
		}
		if err := s.conn.Exec(ctx, "INSERT INTO migrations (number) SELECT ?", i+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) replaceViews(ctx context.Context, l *layout) error {
	files, err := sqlIn("clickhouse/views")
	if err != nil {
		return err
	}
	var have string
	want := fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, files)))
	if _, err := s.State(ctx, "views", &have); err != nil || have == want {
		return err
	}
	for _, f := range files {
		if err := l.exec(ctx, l.front, f.view()); err != nil {
			return fmt.Errorf("view %s: %w", f.name, err)
		}
	}
	return s.SaveState(ctx, "views", want)
}

type sqlFile struct{ name, sql string }

func (f sqlFile) statements() []string { return strings.Split(strings.TrimSuffix(f.sql, ";"), ";\n") }

func (f sqlFile) view() string { return "CREATE OR REPLACE VIEW " + f.name + " AS " + f.sql }

// sqlIn returns the SQL files in a folder of the schemas package, sorted by name.
func sqlIn(dir string) ([]sqlFile, error) {
	entries, err := fs.ReadDir(schemas.ClickHouse, dir)
	if err != nil {
		return nil, err
	}
	files := make([]sqlFile, len(entries))
	for i, entry := range entries {
		text, err := fs.ReadFile(schemas.ClickHouse, path.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		files[i] = sqlFile{strings.TrimSuffix(entry.Name(), ".sql"), withoutComments(string(text))}
	}
	return files, nil
}
