package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodewake/nodewake/internal/explain"
	"github.com/nodewake/nodewake/internal/inventory"
)

const stdinPath = "-"

// explainInput says which pods to explain, in the ways that kubectl does.
type explainInput struct {
	files         []string
	selector      string
	allNamespaces bool
	inventoryFile string
}

func (in *explainInput) addFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&in.files, "filename", "f", nil, "`file` or directory of pods and workloads, or - for stdin; may be repeated")
	flags.StringVarP(&in.selector, "selector", "l", "", "explain the pending pods that match this label selector")
	flags.BoolVarP(&in.allNamespaces, "all-namespaces", "A", false, "explain the pending pods of every namespace")
	flags.StringVar(&in.inventoryFile, "inventory", "", "judge the files by this saved inventory `file`, with no cluster and no AWS")
}

func (in *explainInput) validate(names []string) error {
	switch _, err := labels.Parse(in.selector); {
	case err != nil:
		return usagef("--selector: %w", err)
	case (in.selector != "" || in.allNamespaces) && len(names)+len(in.files) > 0:
		return usagef("-l and -A choose pending pods, and cannot be given with a name or -f")
	case in.inventoryFile != "" && (len(in.files) == 0 || len(names) > 0):
		return usagef("--inventory judges only files: give -f FILE, and no name")
	case in.inventoryFile == stdinPath && slices.Contains(in.files, stdinPath):
		return usagef("only one of --inventory and -f can read stdin")
	default:
		return nil
	}
}

// collect adds the files and the names to the manifests, or with neither the pending pods.
func (in *explainInput) collect(manifests *explain.Manifests, names []string, stdin io.Reader) error {
	if len(names)+len(in.files) == 0 {
		return manifests.AddPending(in.scope(manifests.Namespace), in.selector)
	}
	files, err := in.readFiles(stdin)
	if err == nil {
		err = manifests.Add(files...)
	}
	if err != nil {
		return usageError{err}
	}
	for _, name := range names {
		if err := manifests.AddNamed(name); err != nil {
			return err
		}
	}
	return nil
}

func (in *explainInput) scope(namespace string) string {
	if in.allNamespaces {
		return metav1.NamespaceAll
	}
	return namespace
}

func (in *explainInput) readFiles(stdin io.Reader) ([]explain.File, error) {
	var files []explain.File
	for _, argument := range in.files {
		paths, err := manifestPaths(argument)
		if err != nil {
			return nil, fmt.Errorf("-f %s: %w", argument, err)
		}
		for _, path := range paths {
			file, err := readPath(path, stdin, func(r io.Reader) (explain.File, error) { return explain.ReadFile(path, r) })
			if err != nil {
				return nil, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

// manifestPaths returns the YAML and JSON files of a directory, or else the path itself.
func manifestPaths(path string) ([]string, error) {
	if info, err := os.Stat(path); path == stdinPath || err != nil || !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			paths = append(paths, filepath.Join(path, entry.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = errors.New("the directory has no .yaml, .yml or .json file")
	}
	return paths, err
}

func (in *explainInput) readInventory(stdin io.Reader) (*inventory.Inventory, error) {
	saved, err := readPath(in.inventoryFile, stdin, explain.ReadInventory)
	if err != nil {
		return nil, usagef("--inventory %s: %w", in.inventoryFile, err)
	}
	return saved, nil
}

func readPath[T any](path string, stdin io.Reader, read func(io.Reader) (T, error)) (T, error) {
	if path == stdinPath {
		return read(stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return *new(T), err
	}
	defer file.Close()
	return read(file)
}
