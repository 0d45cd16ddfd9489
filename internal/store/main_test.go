package store_test

import (
	"testing"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
)

func TestMain(m *testing.M) { storetest.Main(m) }
