// Reads a digit with a network that is linked into the program.

#include "libdigits.h"

#include <stdio.h>

static const char *const kPicture[8] = {
    "..+##+..", //
    "..#+.#..", //
    ".....#+.", //
    ".....#..", //
    "....##..", //
    "...##...", //
    "..##....", //
    "..#####+", //
};

static qopt_status classify(const qopt_model *model, int *digit) {
  float image[LIBDIGITS_INPUT_0_ELEMENTS], logits[LIBDIGITS_OUTPUT_0_ELEMENTS];
  for (int i = 0; i < LIBDIGITS_INPUT_0_ELEMENTS; ++i) {
    char ink = kPicture[i / 8][i % 8];
    image[i] = ink == '#' ? 1.0F : ink == '+' ? 0.5F : 0.0F;
  }

  // A real program keeps a context for each of its threads, and runs it often.
  qopt_context *context = NULL;
  qopt_input input = {image, sizeof image};
  qopt_output output = {logits, sizeof logits};
  qopt_status status = qopt_context_create(model, /*threads=*/1, &context);
  if (status == QOPT_OK)
    status = qopt_run(context, &input, 1, &output, 1);
  fputs(qopt_context_warnings(context), stderr);
  qopt_context_free(context);

  *digit = 0;
  for (int i = 0; status == QOPT_OK && i < LIBDIGITS_OUTPUT_0_ELEMENTS; ++i)
    if (logits[i] > logits[*digit])
      *digit = i;
  return status;
}

int main(void) {
  qopt_model *model = NULL;
  int digit = 0;
  // Or, with no linking: qopt_model_load("libdigits.so", &model).
  qopt_status status = qopt_model_open(libdigits_library(), &model);
  if (status == QOPT_OK)
    status = classify(model, &digit);
  qopt_model_free(model);
  if (status != QOPT_OK) {
    fprintf(stderr, "error: %s\n", qopt_last_error());
    return 1;
  }
  printf("The picture shows a %d.\n", digit);
  return 0;
}
