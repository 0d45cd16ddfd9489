// Package host lets Toolvigil's components find each other in a collector.
package host

import (
	"fmt"

	"go.opentelemetry.io/collector/component"

	"github.com/toolvigil/toolvigil/internal/store"
	"github.com/toolvigil/toolvigil/internal/store/connect"
)

// StoreType is the component type of the store extension.
var StoreType = component.MustNewType("toolvigil_store")

// Store returns the open store of the named extension.
func Store(host component.Host, id component.ID) (*store.Store, error) {
	if extension, ok := host.GetExtensions()[id].(interface{ Store() *store.Store }); ok {
		return extension.Store(), nil
	}
	return nil, notAStore(id)
}

// Backend returns the named extension's store together with its connection details and, if it is embedded, its engine.
func Backend(host component.Host, id component.ID) (*connect.Backend, error) {
	if extension, ok := host.GetExtensions()[id].(interface{ Backend() *connect.Backend }); ok {
		return extension.Backend(), nil
	}
	return nil, notAStore(id)
}

func notAStore(id component.ID) error {
	return fmt.Errorf("`store` names %q, which is not a %s listed under service::extensions", id, StoreType)
}
