//go:build linux

package pods

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clusterset/clusterset/test/bed"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// checkout is one version of the project.
type checkout struct {
	dir string
	// bin is where `go install` puts the checkout's kubectl plugin.
	bin string
}

// operator is someone at a shell in a checkout, who types what its docs/install.md says and answers y to each question.
type operator struct {
	t        *testing.T
	world    *world
	checkout checkout
	env      []string
}

// operator returns one whose kubeconfig has the contexts east, west and hub, and starts in the cluster's.
func (w *world) operator(t *testing.T, from checkout, in *cluster) *operator {
	t.Helper()
	home := t.TempDir()
	config := clientcmdapi.NewConfig()
	for name, c := range map[string]*cluster{"east": w.east, "west": w.west, "hub": w.east} {
		own, err := clientcmd.LoadFromFile(c.kubeconfig)
		bed.Must(t, err)
		current := own.Contexts[own.CurrentContext]
		config.Clusters[name] = own.Clusters[current.Cluster]
		config.AuthInfos[name] = own.AuthInfos[current.AuthInfo]
		config.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	config.CurrentContext = in.Name
	kubeconfig := filepath.Join(home, "kubeconfig")
	bed.Must(t, clientcmd.WriteToFile(*config, kubeconfig))

	env := slices.Concat(os.Environ(), bed.ReleaseBuild, []string{
		"KUBECONFIG=" + kubeconfig,
		"KUBECACHEDIR=" + home,
		"HELM_CACHE_HOME=" + home,
		"GOBIN=" + from.bin,
		"PATH=" + from.bin + ":" + bed.Repo(".tools", "bin") + ":" + os.Getenv("PATH"),
		// Any other architecture would compile everything again.
		"ARCHES=" + runtime.GOARCH,
	})
	return &operator{t: t, world: w, checkout: from, env: env}
}

// try runs a command line, and returns all that it printed.
func (o *operator) try(line string) (string, error) {
	// The limit is long enough to compile CoreDNS.
	const limit = 20 * time.Minute
	ctx, cancel := context.WithTimeout(o.t.Context(), limit)
	defer cancel()
	command := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", line)
	command.Dir, command.Env, command.Stdin = o.checkout.dir, o.env, strings.NewReader("y\n")
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", line, err, output)
	}
	return string(output), err
}

// run is try for a line that must succeed. There is no registry, so `docker push` loads the image into the nodes.
func (o *operator) run(line string) string {
	o.t.Helper()
	began := time.Now()
	image, isPush := strings.CutPrefix(line, "docker push ")
	if isPush {
		o.world.push(o.t, image)
		return ""
	}
	output, err := o.try(line)
	bed.Must(o.t, err)
	o.t.Logf("%s %3.0fs $ %s", began.Format(time.TimeOnly), time.Since(began).Seconds(), strings.Join(strings.Fields(line), " "))
	return output
}

// expectFailure runs a command line that must fail, and checks its output.
func (o *operator) expectFailure(line string, patterns ...string) {
	o.t.Helper()
	output, err := o.try(line)
	bed.Must(o.t, bed.Equal(line+" fails, with\n"+output, err != nil, true))
	expectOutput(o.t, output, patterns...)
}

// await repeats a command line until it succeeds.
func (o *operator) await(line string) {
	o.t.Helper()
	eventually(o.t, func() error {
		_, err := o.try(line)
		return err
	})
}

// swap is a word of the guide that must differ here.
type swap struct{ from, to string }

// script is the commands of a block that are still to be run.
type script struct {
	*operator
	lines []string
}

func (o *operator) open(b block, swaps ...swap) *script {
	o.t.Helper()
	text := strings.Join(readGuide(o.t, o.checkout.dir)[b], "\n")
	if text == "" {
		o.t.Fatalf("docs/install.md has no block %d below %q", b.index, b.heading)
	}
	for _, s := range swaps {
		if !strings.Contains(text, s.from) {
			o.t.Fatalf("block %d below %q lacks %q", b.index, b.heading, s.from)
		}
		text = strings.ReplaceAll(text, s.from, s.to)
	}
	return &script{o, strings.Split(text, "\n")}
}

// follow runs a whole block, and returns what it printed.
func (o *operator) follow(b block, swaps ...swap) string {
	o.t.Helper()
	return o.open(b, swaps...).finish()
}

// runThrough runs the commands up to and including the first that has the words, and returns what that one printed.
func (s *script) runThrough(words string) string {
	s.t.Helper()
	for len(s.lines) > 0 {
		line := s.lines[0]
		s.lines = s.lines[1:]
		output := s.run(line)
		if strings.Contains(line, words) {
			return output
		}
	}
	s.t.Fatalf("the block has no command with %q", words)
	return ""
}

// finish runs the rest, and returns what it printed.
func (s *script) finish() string {
	s.t.Helper()
	var output strings.Builder
	for _, line := range s.lines {
		output.WriteString(s.run(line))
	}
	s.lines = nil
	return output.String()
}
