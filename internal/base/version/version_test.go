package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheVersionIsToolvigilsOwn(t *testing.T) {
	theirs := debug.Module{Path: "example.com/collector", Version: "v9.0.0"}
	for name, c := range map[string]struct {
		info debug.BuildInfo
		want string
	}{
		"installed":        {debug.BuildInfo{Main: debug.Module{Path: Module, Version: "v1.2.3"}}, "v1.2.3"},
		"without git":      {debug.BuildInfo{Main: debug.Module{Path: Module, Version: "(devel)"}}, "dev"},
		"nothing recorded": {debug.BuildInfo{}, "dev"},
		"as a dependency":  {debug.BuildInfo{Main: theirs, Deps: []*debug.Module{{Path: Module, Version: "v1.2.3"}}}, "v1.2.3"},
		"replaced by a folder": {debug.BuildInfo{Main: theirs, Deps: []*debug.Module{
			{Path: Module, Version: "v1.2.3", Replace: &debug.Module{Path: "../toolvigil", Version: "(devel)"}},
		}}, "dev"},
	} {
		assert.Equal(t, c.want, Of(&c.info), name)
	}
}
