package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// oldestRelease is the year and month of the oldest ClickHouse that the SQL can run on. docs/operate/scaling.md
// says why, and a test checks that the SQL uses no newer function.
var oldestRelease = []int{24, 8}

func checkRelease(ctx context.Context, conn driver.Conn) error {
	var version string
	if err := conn.QueryRow(ctx, "SELECT version()").Scan(&version); err != nil {
		return err
	}
	return supported(version)
}

func supported(version string) error {
	release, err := parseRelease(version)
	if err == nil && slices.Compare(release, oldestRelease) < 0 {
		return fmt.Errorf("it is version %s, and Toolvigil needs %d.%d or later: upgrade it", version, oldestRelease[0], oldestRelease[1])
	}
	return err
}

func parseRelease(version string) ([]int, error) {
	release := make([]int, 2)
	if _, err := fmt.Sscanf(version, "%d.%d", &release[0], &release[1]); err != nil {
		return nil, fmt.Errorf("%q is no ClickHouse version", version)
	}
	return release, nil
}
