package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/clusterset/clusterset/internal/model/marks"
	"github.com/clusterset/clusterset/test/bed"
)

// The steps are those of docs/failover.md.
func TestAStandbyIsPromotedOnlyByADrain(t *testing.T) {
	t.Parallel()
	east, west := startExporters(t, "", "")
	for i, m := range []*member{east, west} {
		m.Export(bed.Service("web"), fmt.Sprintf("10.%d.0.2", i+1))
		for _, service := range []string{"db", "web"} {
			m.steer(service, marks.Prefer, "cluster=west, cluster=east")
			m.steer(service, marks.Failover, "manual")
		}
	}
	east.dns.Await("db", "10.2.0.1")
	east.awaitRouted("10.2.0.2")

	bed.Step(t, "A primary whose ID is misspelt is not taken for one that has failed")
	for _, m := range []*member{east, west} {
		m.steer("db", marks.Prefer, "cluster=wset, cluster=east")
	}
	east.dns.Await("db", "NODATA")
	east.ExpectCLI(1, "explain db", "no member has the ID wset: correct")
	for _, m := range []*member{east, west} {
		m.steer("db", marks.Prefer, "cluster=west, cluster=east")
	}
	east.dns.Await("db", "10.2.0.1")

	bed.Step(t, "The primary has no ready pod, and the standby gets nothing")
	west.PutSlices(bed.OwnSlice("db", 0, bed.Unready("10.2.0.1")), bed.OwnSlice("web", 0, bed.Unready("10.2.0.2")))
	east.dns.Await("db", "NODATA")
	east.awaitRouted("")
	east.ExpectCLI(0, "status db", "db +Headless .* NoneReady")
	east.ExpectCLI(1, "explain db", "Reason: no_ready_endpoints", "east stands by",
		"drain west --service default/db", `east +2 +live +1 .* standby`)
	east.ExpectCLI(1, "forget west --yes", "would get no traffic once west has gone: default/db, default/web")

	bed.Step(t, "A drain promotes the standby, also while the imports cannot be written")
	frozen := east.Intercept(func(w http.ResponseWriter, r *http.Request, passOn http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/serviceimports/db") {
			http.Error(w, "frozen", http.StatusServiceUnavailable)
			return
		}
		passOn.ServeHTTP(w, r)
	})
	east.controller.Stop()
	east.start("--kubeconfig", east.KubeconfigFor(bed.Login{Server: frozen}))
	east.ExpectCLI(1, "drain west --service default/db --yes --timeout 1s", "go to their next tier", "still waits for east")
	east.dns.Await("db", "10.1.0.1")
	bed.Must(t, bed.Equal("the annotation", east.GetImport("db").Annotations[marks.Members], ""))
	east.restartController()
	east.ExpectCLI(0, "drain west --service default/web --yes", "default/web keeps 1 of 1 ready endpoints", "Open connections", "Done")
	bed.Must(t, east.checkRouted("10.1.0.2"))
	east.ExpectCLI(0, "explain web", `west +1 +drained`)

	bed.Step(t, "An undrain goes back, and fails if the primary is not ready")
	east.ExpectCLI(1, "undrain west --service default/db --yes", "these will fail, as west has no ready endpoint", "the drain has ended")
	west.PutSlices(bed.OwnSlice("web", 0, bed.Endpoints("10.2.0.2", 0, 1)...))
	bed.Eventually(t, func() error {
		preview := east.ExpectCLI(0, "undrain west --service default/web --dry-run")
		return bed.Equal("it warns of a failure", strings.Contains(preview, "these will fail"), false)
	})
	east.ExpectCLI(0, "undrain west --service default/web --yes", "go back to west", "Done")
	east.awaitRouted("10.2.0.2")

	bed.Step(t, "A drain fails if the only other pod is published although it is not ready")
	published := bed.Endpoints("10.1.0.2", 0, 1)
	published[0].Conditions.Serving = new(false)
	east.PutSlices(bed.OwnSlice("web", 0, published...))
	bed.Eventually(t, func() error {
		return bed.Equal("it has reached the hub", strings.Contains(east.ExpectCLI(0, "drain west --dry-run"), "web keeps 0 of 1"), true)
	})
	east.ExpectCLI(1, "drain west --service default/web --yes", "do not stop the pods.*no ready endpoint is left for default/web")
}
