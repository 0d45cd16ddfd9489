// Package version says which build of Toolvigil is running.
package version

import "runtime/debug"

// Module is the path of Toolvigil's Go module.
const Module = "github.com/toolvigil/toolvigil"

// linkerVersion is set through the linker, for a release made without the git history.
var linkerVersion string

// String returns the module's version as the Go toolchain recorded it, or "dev".
func String() string {
	if linkerVersion != "" {
		return linkerVersion
	}
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return Of(info)
}

// Of returns the version of Toolvigil in a program, which may be somebody
// else's collector with a version of its own.
func Of(info *debug.BuildInfo) string {
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path != Module {
			continue
		}
		if m.Replace != nil {
			m = m.Replace
		}
		if m.Version != "" && m.Version != "(devel)" {
			return m.Version
		}
	}
	return "dev"
}
