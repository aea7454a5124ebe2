package limits

import (
	"testing"

	"highwater/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }
