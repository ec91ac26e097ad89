/* From a text to its features. `features/tokens.py` and `features/supervised/bag_of_words.py` do this in Python.
   The export defines SPACE, ALONE, MULTIPLIER, SHORTEST_PIECE and LONGEST_PIECE from the constants there. */


static double byte_count(const char *text)
{
    return text && *text ? (double)strlen(text) : NAN;
}


/* The characters from starts[i] on have shifts[i] added to their codes. A shift of INT32_MIN makes them spaces.
   Each of the sorted `pairs` is a letter and an accent that make one of `joined`. With none, nothing is joined. */
typedef struct {
    const int32_t *starts;
    const int32_t *shifts;
    int32_t count;
    const uint32_t *pairs;
    const uint32_t *joined;
    int32_t pair_count;
} Alphabet;


/* With no room to count all of a text's tokens at once, each pass over it counts those with the next lowest hashes. */
typedef struct {
    const uint32_t *known; /* If it is not NULL, other tokens are passed over. */
    int32_t known_count;
    int64_t after;
    int32_t size;
    uint32_t hashes[256];
    uint32_t counts[256];
} Tally;


/* It moves past one character of UTF-8. */
static uint32_t next_code(const unsigned char **text)
{
    uint32_t code = **text;
    int more = code >= 0xF0 ? 3 : code >= 0xE0 ? 2 : code >= 0xC0 ? 1 : 0;
    if (more)
        code &= 0x3Fu >> more;
    for (++*text; more && (**text & 0xC0) == 0x80; more--, ++*text)
        code = code << 6 | (**text & 0x3Fu);
    return code;
}


/* The character that a letter and an accent make, or 0. Korean's syllables follow Unicode's formula. */
static uint32_t composition(uint32_t letter, uint32_t accent, const Alphabet *alphabet)
{
    int32_t place = (letter | accent) >> 16 ? -1 : place_of_hash(letter << 16 | accent, alphabet->pairs, alphabet->pair_count);
    if (letter - 0x1100 < 19 && accent - 0x1161 < 21)
        return 0xAC00 + 28 * (21 * (letter - 0x1100) + accent - 0x1161);
    if (letter - 0xAC00 < 11172 && (letter - 0xAC00) % 28 == 0 && accent - 0x11A8 < 27)
        return letter + accent - 0x11A7;
    return place < 0 ? 0 : alphabet->joined[place];
}


/* It moves past one character and its accents, and gives its folded code. The text's end reads as a space. */
static uint32_t next_character(const unsigned char **text, const Alphabet *alphabet)
{
    uint32_t code, both;
    int32_t low = 0, high = alphabet->count;
    if (!**text)
        return SPACE;
    code = next_code(text);
    for (const unsigned char *rest = *text; alphabet->pair_count && *rest & 0x80; code = both, *text = rest)
        if (!(both = composition(code, next_code(&rest), alphabet)))
            break;
    while (high - low > 1) {
        int32_t middle = (low + high) / 2;
        if ((int32_t)code < alphabet->starts[middle])
            high = middle;
        else
            low = middle;
    }
    return alphabet->shifts[low] == INT32_MIN ? SPACE : code + (uint32_t)alphabet->shifts[low];
}


static double character_count(const char *text, const Alphabet *alphabet)
{
    double count = 0;
    for (const unsigned char *rest = (const unsigned char *)text; rest && *rest; count++)
        next_character(&rest, alphabet);
    return count ? count : NAN;
}


static uint32_t mixed(uint32_t hash)
{
    hash *= MULTIPLIER;
    return hash ^ hash >> 15;
}


static void count_token(Tally *tally, uint32_t hash)
{
    int32_t place = 0;
    if (hash <= tally->after || (tally->size == 256 && hash > tally->hashes[255]))
        return;
    if (tally->known && place_of_hash(hash, tally->known, tally->known_count) < 0)
        return;
    while (place < tally->size && tally->hashes[place] < hash)
        place++;
    if (place == tally->size || tally->hashes[place] != hash) {
        tally->size += tally->size < 256;
        for (int32_t i = tally->size - 1; i > place; i--) {
            tally->hashes[i] = tally->hashes[i - 1];
            tally->counts[i] = tally->counts[i - 1];
        }
        tally->hashes[place] = hash;
        tally->counts[place] = 0;
    }
    tally->counts[place]++;
}


/* The token for a run of words or of characters. */
static void count_run(Tally *tally, const uint32_t *units, uint32_t length)
{
    uint32_t hash = length;
    for (uint32_t i = 0; i < length; i++)
        hash = mixed(hash + units[i]);
    count_token(tally, hash);
}


/* One pass over the words, the pairs of words, and with `pieces`, the runs of a few characters. It gives 0 when done. */
static int count_tokens(Tally *tally, const char *text, const Alphabet *alphabet, int pieces)
{
    const unsigned char *rest = (const unsigned char *)(text ? text : "");
    uint32_t recent[LONGEST_PIECE] = {0}, words[2] = {0}, characters = 1, letters = 0;
    int has_a_word = 0;
    if (tally->after > UINT32_MAX)
        return 0;
    tally->size = 0;
    recent[LONGEST_PIECE - 1] = SPACE;
    while (*rest || recent[LONGEST_PIECE - 1] != SPACE) {
        uint32_t before = recent[LONGEST_PIECE - 1], code = next_character(&rest, alphabet);
        if (code == SPACE && before == SPACE)
            continue;
        if (letters && (code == SPACE || code >= ALONE || before >= ALONE)) {
            count_token(tally, words[1]);
            if (has_a_word)
                count_run(tally, words, 2);
            has_a_word = 1;
            words[0] = words[1];
            words[1] = letters = 0;
        }
        if (code != SPACE)
            words[1] += mixed(mixed(code) + letters++);
        memmove(recent, recent + 1, sizeof recent - sizeof *recent);
        recent[LONGEST_PIECE - 1] = code;
        characters++;
        for (uint32_t length = SHORTEST_PIECE; pieces && length <= LONGEST_PIECE && length <= characters; length++)
            count_run(tally, recent + LONGEST_PIECE - length, length);
    }
    tally->after = tally->size == 256 ? tally->hashes[255] : INT64_MAX;
    return 1;
}


/* A text's TF-IDF vector, brought to the length 1, times a table of `width` numbers for each known token. */
static void bag_of_words(const char *text, const Alphabet *alphabet, int pieces, const uint32_t *known, int32_t count,
                         const float *idf, const float *vectors, int32_t width, double *features)
{
    Tally tally = {known, count, -1, 0, {0}, {0}};
    double squares = 0;
    for (int32_t j = 0; j < width; j++)
        features[j] = 0;
    while (count_tokens(&tally, text, alphabet, pieces))
        for (int32_t i = 0; i < tally.size; i++) {
            int32_t place = place_of_hash(tally.hashes[i], known, count);
            double weight = (1 + log(tally.counts[i])) * idf[place];
            squares += weight * weight;
            for (int32_t j = 0; j < width; j++)
                features[j] += weight * vectors[place * width + j];
        }
    for (int32_t j = 0; j < width && squares > 0; j++)
        features[j] /= sqrt(squares);
}


/* Each token adds to the one of 256 features that its hash picks. */
static void hashed_words(const char *text, const Alphabet *alphabet, double *features)
{
    Tally tally = {NULL, 0, -1, 0, {0}, {0}};
    double squares = 0;
    for (int32_t j = 0; j < 256; j++)
        features[j] = 0;
    while (count_tokens(&tally, text, alphabet, 0))
        for (int32_t i = 0; i < tally.size; i++) {
            double weight = 1 + log(tally.counts[i]);
            squares += weight * weight;
            features[tally.hashes[i] >> 24] += tally.hashes[i] & 1 ? weight : -weight;
        }
    for (int32_t j = 0; j < 256 && squares > 0; j++)
        features[j] *= 4 / sqrt(squares);
}
