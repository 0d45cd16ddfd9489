package embedded

import (
	"fmt"
	"os"
	"runtime"

	"github.com/ebitengine/purego"
)

// childName is the argv[0] under which a binary becomes the engine.
const childName = "toolvigil-engine"

// init turns the process into the engine if argv[0] is childName. A subcommand would not work in third-party
// collector builds and test binaries, whose main is not ours.
func init() {
	if len(os.Args) < 2 || os.Args[0] != childName {
		return
	}
	if err := serve(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// serve runs ClickHouse's command line in this process, and returns when it ends.
func serve(library string, args []string) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("cannot load the library: %w", err)
	}
	var (
		setSignalHandlers func(enabled int32)
		run               func(argc int32, argv **byte) uintptr
		resultError       func(result uintptr) string
	)
	for name, fn := range map[string]any{
		"chdb_set_signal_handlers_enabled": &setSignalHandlers,
		"chdb_query_cmdline":               &run,
		"chdb_result_error":                &resultError,
	} {
		symbol, err := purego.Dlsym(handle, name)
		if err != nil {
			return fmt.Errorf("%s is not chDB %s: %w", library, version, err)
		}
		purego.RegisterFunc(fn, symbol)
	}

	var pinner runtime.Pinner
	defer pinner.Unpin()
	argv := make([]*byte, len(args)+1)
	for i, arg := range args {
		argv[i] = &append([]byte(arg), 0)[0]
		pinner.Pin(argv[i])
	}
	setSignalHandlers(0)
	if result := run(int32(len(args)), &argv[0]); result != 0 {
		if message := resultError(result); message != "" {
			return fmt.Errorf("ClickHouse: %s", message)
		}
	}
	return nil
}
