// Command release makes the archive that runs with neither Go nor npm: the
// program, the engine, their licences, the manual and the deployment files. It
// runs at the top of the repository, where scripts/release starts it.
package main

import (
	"context"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"syscall"

	"github.com/toolvigil/toolvigil/internal/base/version"
	"github.com/toolvigil/toolvigil/internal/store/embedded"
)

const mainPackage = "./cmd/toolvigil"

// shipped are the repository's files and folders that go into the archive.
var shipped = []string{"LICENSE", "NOTICE", "README.md", "docs", "deploy"}

// private is where the Compose set-up keeps the secrets of whoever ran it here.
const private = "deploy/compose/secrets"

type options struct {
	out, version string
	quick        bool
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("release: ")
	var opts options
	flag.StringVar(&opts.out, "out", "dist", "the `folder` for the archive and its checksum")
	flag.StringVar(&opts.version, "version", "", "the `version`, where there is no git history to give it")
	flag.BoolVar(&opts.quick, "quick", false,
		"for trying it out: share the ordinary build cache, so that this machine's paths stay in the program, and compress less")
	if flag.Parse(); flag.NArg() > 0 {
		log.Fatalf("%q is not a flag: see -help", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	name, err := release(ctx, opts)
	if stop(); err != nil {
		log.Fatal(err)
	}
	fmt.Println(name)
}

// release builds the program, packs the archive, and returns the archive's path.
func release(ctx context.Context, opts options) (string, error) {
	if !regexp.MustCompile(`^[\w.+-]*$`).MatchString(opts.version) {
		return "", fmt.Errorf("-version %q is to be part of a file's name: use one like v1.2.3", opts.version)
	}
	files, err := repositoryFiles()
	if err != nil {
		return "", err
	}
	work, err := os.MkdirTemp("", "toolvigil-release-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)

	library, err := embedded.Library(ctx, "", os.Stderr)
	if err != nil {
		return "", err
	}
	program := filepath.Join(work, "toolvigil")
	built, err := compile(ctx, program, opts)
	if err != nil {
		return "", err
	}
	ofGo, err := goLicences(ctx)
	if err != nil {
		return "", err
	}
	ofEngine, err := engineLicences(ctx, library, filepath.Join(work, "engine"))
	if err != nil {
		return "", fmt.Errorf("asking the engine for its licences: %w", err)
	}
	files = slices.Concat([]member{{name: "toolvigil", source: program}, {name: "libchdb.so", source: library}}, files, ofGo, ofEngine)

	folder := fmt.Sprintf("toolvigil-%s-%s-%s", built, runtime.GOOS, runtime.GOARCH)
	log.Printf("packing %d files", len(files))
	return writeArchive(ctx, opts.out, folder, files, opts.quick)
}

// compile builds the program, and returns the version that it will report.
func compile(ctx context.Context, program string, opts options) (string, error) {
	log.Print("compiling")
	cmd := goCommand(ctx, "build", "-o", program,
		fmt.Sprint("-trimpath=", !opts.quick), fmt.Sprint("-buildvcs=", opts.version == ""),
		"-ldflags=-s -w -X "+version.Module+"/internal/base/version.linkerVersion="+opts.version, mainPackage)
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("go build: %w", err)
	}
	if opts.version != "" {
		return opts.version, nil
	}
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", err
	}
	return version.Of(info), nil
}

// goCommand builds for this machine, since the engine is this machine's.
func goCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH), os.Stderr
	return cmd
}

func repositoryFiles() (files []member, err error) {
	for _, top := range shipped {
		err = errors.Join(err, fs.WalkDir(os.DirFS("."), top, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case name == private && entry.IsDir():
				return fs.SkipDir
			case entry.Type().IsRegular() && filepath.Ext(name) != ".go" && entry.Name() != ".env":
				files = append(files, member{name: name, source: name})
			}
			return nil
		}))
	}
	return files, err
}
