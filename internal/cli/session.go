package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/clusterset/clusterset/internal/cli/install"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/kube/logs"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// session is one run of a command: its streams, the flags that all commands share, and its clusters.
type session struct {
	in          io.Reader
	out, errOut io.Writer

	kubeconfig   string
	overrides    clientcmd.ConfigOverrides
	format       string
	corefileFlag string
	hubTarget    kube.Target
	hubNamespace string

	shown bool // standard output has had its one document

	config    *rest.Config
	hubConfig *rest.Config // the operator's own for the hub; nil if the hub is read with the member's credential
	install.Target
}

func (s *session) declare(flags *pflag.FlagSet) {
	flags.StringVarP(&s.format, "output", "o", "", "Output format: json or yaml; a table if unset")
	flags.StringVar(
		&s.corefileFlag,
		"corefile",
		"",
		"The ConfigMap with the cluster's Corefile, as NAMESPACE/NAME; by default found from its DNS Service",
	)
	flags.StringVar(&s.hubTarget.Kubeconfig, "hub-kubeconfig", "", "The hub's kubeconfig, if the hub cannot be found from the install")
	flags.StringVar(&s.hubTarget.Context, "hub-context", "", "The hub's context, in that kubeconfig or else in this one")
	flags.StringVar(&s.hubNamespace, "hub-namespace", "", "The hub's namespace, if not the install's or that context's")
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "Path to the kubeconfig file to use")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	if flags.Lookup("server") != nil { // verify's is a DNS server
		names.ClusterOverrideFlags.APIServer.LongName = "api-server"
	}
	clientcmd.BindOverrideFlags(&s.overrides, flags, names)
}

func (s *session) connect() (err error) {
	s.Warn = s.warn
	s.Corefile.Namespace, s.Corefile.Name, _ = strings.Cut(s.corefileFlag, "/")
	if s.corefileFlag != "" && (s.Corefile.Namespace == "" || s.Corefile.Name == "") {
		return fmt.Errorf("--corefile %q: write NAMESPACE/NAME", s.corefileFlag)
	}
	s.Cluster, s.config, err = dial(s.kubeconfig, &s.overrides)
	return err
}

func loadConfig(kubeconfig string, overrides *clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

func dial(kubeconfig string, overrides *clientcmd.ConfigOverrides) (*kube.Client, *rest.Config, error) {
	loader := loadConfig(kubeconfig, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, fmt.Errorf("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	} else if err != nil {
		return nil, nil, err
	}
	namespace, _, err := loader.Namespace()
	if err != nil {
		return nil, nil, err
	}
	client, err := kube.Dial(config, namespace)
	return client, config, err
}

func (s *session) checkFormat() error {
	if !slices.Contains([]string{"", "wide", "json", "yaml"}, s.format) {
		return fmt.Errorf("unknown output format %q: use json or yaml", s.format)
	}
	return nil
}

// structured reports whether standard output is kept for JSON or YAML.
func (s *session) structured() bool { return s.format == "json" || s.format == "yaml" }

// show prints a result as JSON or YAML if that was asked for, and else by calling asText.
func show[T any](s *session, result T, asText func()) error {
	if !s.structured() {
		asText()
		return nil
	}
	s.shown = true
	text, err := json.MarshalIndent(result, "", "  ")
	text = append(text, '\n')
	if s.format == "yaml" {
		text, err = asYAML(result)
	}
	if err == nil {
		_, err = s.out.Write(text)
	}
	return err
}

// say prints one line, on standard error if standard output is taken.
func (s *session) say(format string, args ...any) {
	to := s.out
	if s.structured() {
		to = s.errOut
	}
	fmt.Fprintln(to, logs.Printable(fmt.Sprintf(format, args...)))
}

func (s *session) warn(format string, args ...any) {
	fmt.Fprintln(s.errOut, "Warning:", logs.Printable(fmt.Sprintf(format, args...)))
}

func (s *session) table(rows [][]string) {
	table := tabwriter.NewWriter(s.out, 0, 8, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = logs.Printable(cell)
			if cell == "" {
				row[i] = "<none>"
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // nobody is left to tell if standard output is closed
}
