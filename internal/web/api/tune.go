package api

import (
	"context"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/query/tune"
)

func (s *server) tune(ctx context.Context, r apiclient.TuneRequest) (apiclient.TuneResponse, error) {
	if err := checkRange(r.Range); err != nil {
		return apiclient.TuneResponse{}, err
	}
	return tune.Draft(ctx, s.investigator(), r)
}
