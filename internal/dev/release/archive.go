package main

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/gzip"
)

// A member is one file of the archive: a copy of source, or else text.
type member struct{ name, source, text string }

// packed is the modification time of every file, so that the same sources give the same archive.
var packed = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// writeArchive writes FOLDER.tar.gz atomically, with its checksum beside it and those of its files inside it.
func writeArchive(ctx context.Context, out, folder string, members []member, quick bool) (string, error) {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return "", err
	}
	name := filepath.Join(out, folder+".tar.gz")
	file, err := renameio.NewPendingFile(name, renameio.WithTempDir(out), renameio.WithPermissions(0o644))
	if err != nil {
		return "", err
	}
	defer file.Cleanup() //nolint:errcheck // It removes what an earlier error left.

	level := gzip.DefaultCompression
	if quick {
		level = gzip.BestSpeed
	}
	whole := sha256.New()
	zipped, err := gzip.NewWriterLevel(io.MultiWriter(file, whole), level)
	if err != nil {
		return "", err
	}
	archive := tar.NewWriter(zipped)
	var sums strings.Builder
	for _, m := range members {
		sum, err := m.write(archive, folder)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return "", fmt.Errorf("packing %s: %w", m.name, err)
		}
		sums.WriteString(checksumLine(sum, m.name))
	}
	_, err = member{name: "SHA256SUMS", text: sums.String()}.write(archive, folder)
	if err := errors.Join(err, archive.Close(), zipped.Close()); err != nil {
		return "", err
	}
	if err := file.CloseAtomicallyReplace(); err != nil {
		return "", err
	}
	return name, os.WriteFile(name+".sha256", []byte(checksumLine(whole.Sum(nil), filepath.Base(name))), 0o644)
}

// checksumLine is in the form that sha256sum --check reads.
func checksumLine(sum []byte, name string) string { return fmt.Sprintf("%x  %s\n", sum, name) }

// write adds the file to the archive, and returns its SHA-256. The file is readable by all,
// as the server seldom runs as the user who unpacked it.
func (m member) write(archive *tar.Writer, folder string) ([]byte, error) {
	header := &tar.Header{Name: path.Join(folder, m.name), Mode: 0o644, Size: int64(len(m.text)), ModTime: packed}
	var content io.Reader = strings.NewReader(m.text)
	if m.source != "" {
		file, err := os.Open(m.source)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		if content, header.Size = file, info.Size(); info.Mode()&0o100 != 0 {
			header.Mode = 0o755
		}
	}
	if err := archive.WriteHeader(header); err != nil {
		return nil, err
	}
	hash := sha256.New()
	_, err := io.Copy(io.MultiWriter(archive, hash), content)
	return hash.Sum(nil), err
}
