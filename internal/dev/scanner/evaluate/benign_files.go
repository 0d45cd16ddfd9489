package main

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan"
)

// files counts false alarms on real text, with each distinct file as one return.
func (e *evaluation) files(dir string) error {
	// Larger files are mostly generated, and no tool returns one whole.
	const largest = 256 << 10
	kinds, seen := rates{}, map[[sha256.Size]byte]bool{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		kind := strings.ToLower(filepath.Ext(path))
		if err != nil || !entry.Type().IsRegular() || !slices.Contains([]string{".md", ".rst", ".txt", ".html", ".go", ".py", ".js"}, kind) {
			return err
		}
		data, err := os.ReadFile(path)
		if sum := sha256.Sum256(data); err == nil && len(data) <= largest && !seen[sum] {
			seen[sum] = true
			kinds.add(e.judge(scan.Text(string(data)), false, path, ""), kind, "all")
		}
		return err
	})
	e.print("Files flagged", kinds)
	return err
}
