package testenv

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// outcome records how a test would have ended.
type outcome struct {
	testing.TB
	ended string
}

func (o *outcome) Skip(args ...any)  { o.ended += "skip: " + fmt.Sprint(args...) }
func (o *outcome) Fatal(args ...any) { o.ended += "fail: " + fmt.Sprint(args...) }

func TestWhatIsMissingFailsOnlyInCI(t *testing.T) {
	for ci, want := range map[string]string{"": "skip: needs a disk", "true": "fail: needs a disk"} {
		t.Setenv("CI", ci)
		o := &outcome{TB: t}
		Missing(o, "needs a disk")
		assert.Equal(t, want, o.ended)
	}
}

func TestOnlyTheQuickFormLeavesOutSlowTests(t *testing.T) {
	was := fmt.Sprint(testing.Short())
	t.Cleanup(func() { require.NoError(t, flag.Set("test.short", was)) })
	for short, want := range map[string]string{"false": "", "true": "skip: the quick form leaves out tests that wait"} {
		require.NoError(t, flag.Set("test.short", short))
		o := &outcome{TB: t}
		Slow(o, "wait")
		assert.Equal(t, want, o.ended)
	}
}
