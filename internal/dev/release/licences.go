package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

var legalFile = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying|copyright|notice|patents)([-_.].*)?$`)

// goLicences returns the licences and notices of all that is linked into the
// program: those beside each package, and in the folders above it in its module.
func goLicences(ctx context.Context) ([]member, error) {
	goroot, err := goCommand(ctx, "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	const format = "{{.Dir}}\t{{if .Standard}}std\t-{{else if not .Module.Main}}{{.Module.Path}}@{{.Module.Version}}\t{{.Module.Dir}}{{end}}"
	list, err := goCommand(ctx, "list", "-deps", "-f", format, mainPackage).Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	sources := map[string]string{}
	for line := range strings.Lines(string(list)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		if len(fields) < 3 {
			continue // The package is one of ours.
		}
		dir, module, top := fields[0], fields[1], fields[2]
		if module == "std" {
			top = strings.TrimSpace(string(goroot))
		}
		found := false
		for ; strings.HasPrefix(dir, top); dir = filepath.Dir(dir) {
			entries, err := os.ReadDir(dir)
			if err != nil {
				return nil, err
			}
			for _, entry := range entries {
				if name := entry.Name(); !entry.IsDir() && legalFile.MatchString(name) && filepath.Ext(name) != ".go" {
					sources[path.Join("licenses/go", module, strings.TrimPrefix(dir, top), name)], found = filepath.Join(dir, name), true
				}
			}
		}
		if !found {
			return nil, fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", module, top)
		}
	}
	var files []member
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		files = append(files, member{name: name, source: sources[name]})
	}
	return files, nil
}

// engineLicences runs the engine in dir, and reads the licences of the libraries
// that were compiled into it. Its npm package has them nowhere else.
func engineLicences(ctx context.Context, library, dir string) ([]member, error) {
	e, err := embedded.Start(ctx, embedded.Options{Dir: dir, Library: library})
	if err != nil {
		return nil, err
	}
	defer e.Stop()
	conn, err := clickhouse.Open(e.Options())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	var rows []struct{ Library, Text string }
	err = conn.Select(ctx, &rows, `
		SELECT library_name AS Library, arrayStringConcat(arraySort(groupArray(license_text)), '\n\n') AS Text
		FROM system.licenses GROUP BY Library ORDER BY Library`)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("system.licenses is empty")
	}
	var files []member
	for _, row := range rows {
		files = append(files, member{name: "licenses/engine/" + strings.ReplaceAll(row.Library, "/", "-") + ".txt", text: row.Text})
	}
	return files, nil
}
