// Says how close each line of its input is in meaning to the first, with a
// BERT-like encoder that was compiled once for all lengths:
//
//   qopt-compile encoder.mlirbc --shape '*=1x2..512' -o libencoder.so
//   sentences libencoder.so vocab.txt < lines.txt

#include <qopt/runtime.h>

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MaxInputs = 3, MaxTokens = 512, MaxWidth = 4096, MaxWords = 1 << 17 };

static char words[MaxWords][64];
static int64_t numWords;

static void require(int holds, const char *message) {
  if (!holds) {
    fprintf(stderr, "error: %s\n", message);
    exit(1);
  }
}

static void check(qopt_status status) {
  require(status == QOPT_OK, qopt_last_error());
}

/// Gives -1 for a piece that the vocabulary lacks.
static int64_t findPiece(const char *prefix, const char *text, size_t length) {
  char piece[sizeof words[0]];
  snprintf(piece, sizeof piece, "%s%.*s\n", prefix, (int)length, text);
  for (int64_t id = 0; id < numWords; ++id)
    if (strcmp(words[id], piece) == 0)
      return id;
  return -1;
}

/// WordPiece, for English text in lower case.
static int64_t tokenize(const char *text, int64_t *ids) {
  int64_t count = 0;
  ids[count++] = findPiece("[CLS]", "", 0);
  for (const char *next = text; *next && count < MaxTokens - 1;) {
    size_t length = strspn(next, "abcdefghijklmnopqrstuvwxyz0123456789");
    const char *prefix =
        length > 0 && next > text && isalnum((unsigned char)next[-1]) ? "##"
                                                                      : "";
    length += length == 0;
    while (length > 1 && findPiece(prefix, next, length) < 0)
      --length;
    ids[count] = findPiece(prefix, next, length);
    count += ids[count] >= 0;
    next += length;
  }
  ids[count++] = findPiece("[SEP]", "", 0);
  return count;
}

/// The mean of the tokens' states, with a length of 1.
static void embed(const qopt_model *model, qopt_context *context,
                  const int64_t *ids, int64_t count, float *embedding) {
  int64_t sizes[] = {1, count}, ones[MaxTokens], zeros[MaxTokens] = {0};
  for (int64_t i = 0; i < count; ++i)
    ones[i] = 1;
  size_t numInputs = qopt_model_num_inputs(model);
  qopt_shape shapes[MaxInputs];
  qopt_input inputs[MaxInputs];
  for (size_t i = 0; i < numInputs; ++i) {
    const char *name = qopt_model_input(model, i)->name;
    shapes[i] = (qopt_shape){sizes, 2};
    inputs[i] = (qopt_input){strstr(name, "mask")   ? ones
                             : strstr(name, "type") ? zeros
                                                    : ids,
                             count * sizeof *ids};
  }

  check(qopt_context_set_shapes(context, shapes, numInputs));
  const qopt_tensor_info *result = qopt_context_output(context, 0);
  require(result->type == QOPT_FLOAT32 && result->rank == 3 &&
              result->shape[2] <= MaxWidth,
          "the output must be the states of the tokens");
  float *states = malloc(result->bytes);
  require(states != NULL, "out of memory");
  qopt_output output = {states, result->bytes};
  check(qopt_run(context, inputs, numInputs, &output, 1));

  int64_t width = result->shape[2];
  float squares = 0;
  for (int64_t j = 0; j < width; ++j) {
    for (int64_t i = 0; i < result->shape[1]; ++i)
      embedding[j] += states[i * width + j];
    squares += embedding[j] * embedding[j];
  }
  for (int64_t j = 0; j < width; ++j)
    embedding[j] /= sqrtf(squares);
  free(states);
}

int main(int argc, char **argv) {
  require(argc == 3, "give a library and its vocabulary");
  FILE *vocabulary = fopen(argv[2], "r");
  require(vocabulary != NULL, "cannot read the vocabulary");
  while (numWords < MaxWords &&
         fgets(words[numWords], sizeof words[0], vocabulary))
    ++numWords;
  fclose(vocabulary);

  qopt_model *model = NULL;
  qopt_context *context = NULL;
  check(qopt_model_load(argv[1], &model));
  require(qopt_model_num_inputs(model) <= MaxInputs, "too many inputs");
  check(qopt_context_create(model, /*threads=*/0, &context));

  char line[4096];
  float first[MaxWidth] = {0};
  for (int index = 0; fgets(line, sizeof line, stdin); ++index) {
    line[strcspn(line, "\n")] = 0;
    for (char *letter = line; *letter; ++letter)
      *letter = (char)tolower((unsigned char)*letter);
    int64_t ids[MaxTokens], count = tokenize(line, ids);
    float embedding[MaxWidth] = {0}, cosine = 0;
    embed(model, context, ids, count, embedding);
    if (index == 0)
      memcpy(first, embedding, sizeof first);
    for (int j = 0; j < MaxWidth; ++j)
      cosine += first[j] * embedding[j];
    printf("%5.2f %3d tokens: %s\n", cosine, (int)count, line);
  }
  qopt_context_free(context);
  qopt_model_free(model);
  return 0;
}
